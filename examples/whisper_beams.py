"""Print Whisper's beam for each audio file, as JSONL for `rwlm nbest-rescore`.

    pip install torch transformers soundfile
    python examples/whisper_beams.py audio/*.wav > beams.jsonl

Each file is English speech: mono, 16 kHz and at most 30 seconds.
"""

import argparse
import json
import sys
from pathlib import Path

import soundfile
import torch
from transformers import GenerationMixin, WhisperForConditionalGeneration, WhisperProcessor

PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]
RATE = 16_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="+", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny")
    parser.add_argument("--beams", type=int, default=10)
    arguments = parser.parse_args()
    processor = WhisperProcessor.from_pretrained(arguments.model)
    model = WhisperForConditionalGeneration.from_pretrained(arguments.model)
    prompt = torch.tensor([processor.tokenizer.convert_tokens_to_ids(PROMPT)])

    for path in arguments.audio:
        samples, rate = soundfile.read(path)
        if rate != RATE or samples.ndim != 1 or len(samples) > 30 * RATE:
            sys.exit(f"{path}: is not mono 16 kHz audio of at most 30 seconds")
        # The plain beam search, since Whisper's own `generate` keeps one hypothesis of each beam.
        beam = GenerationMixin.generate(
            model,
            **processor(samples, sampling_rate=RATE, return_tensors="pt"),
            decoder_input_ids=prompt,
            num_beams=arguments.beams,
            num_return_sequences=arguments.beams,
            length_penalty=0.0,  # the score is then the sum of the log probabilities
            return_dict_in_generate=True,
            output_scores=True,
        )
        texts = processor.batch_decode(beam.sequences, skip_special_tokens=True)
        for text, score in zip(texts, beam.sequences_scores.tolist(), strict=True):
            print(json.dumps({"utt": path.stem, "text": text.strip(), "score": round(score, 4)}))


if __name__ == "__main__":
    main()

"""`rwlm rwthlm` against a float64 reference, and its conversions to and from rwlm's models."""

import math
import shlex
from pathlib import Path

import numpy as np
import pytest

from rwlm.errors import RwlmError
from rwlm.formats.exchange import Destination, Source
from rwlm.formats.rwthlm.conversion import export_model, import_model
from rwlm.formats.rwthlm.vocabulary import Words
from rwlm.lm.scoring import score_sentences
from rwlm.tasks.rwthlm.rate_search import choose_rate
from rwlm.tasks.rwthlm.sequences import read_sequences
from rwlm.tasks.rwthlm.settings import Settings
from tests.networks import random_model, random_sentences
from tests.rwthlm_support import LABELS, SENTENCES, Reference, contents, folder, rwthlm, token_lines

pytestmark = pytest.mark.usefixtures(folder.__name__)
SEQUENCES = [["<sb>", *words, "<sb>"] for words in SENTENCES]
TRAIN = "--vocab vocab --train text --dev text --word-wrapping verbatim"


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ("i3", ""),
        ("L3-m4-R2", "--no-bias"),
        ("R3-24-r2", ""),
        ("99-m3", ""),
        ("36-m3-r2", "--feedforward"),
        ("r3", "--feedforward --no-bias"),
    ],
)
def test_scores(fields, options, capsys):
    reference = Reference(fields, LABELS, bias="--no-bias" not in options)
    reference.write(f"lm-{fields}.bin")
    rwthlm("--vocab vocab --ppl text --word-wr verbatim --verbose", options, f"lm-{fields}.bin")
    expected = [reference.log_probs(words, "--feedforward" in options) for words in SEQUENCES]
    log10 = [line[2] for line in token_lines(capsys.readouterr().out)]
    np.testing.assert_allclose(log10, np.concatenate(expected) / math.log(10), atol=1e-5)


@pytest.mark.parametrize(
    ("fields", "momentum", "real", "plain"),
    [("l2-m2", 0.5, 8, False), ("24-r2", 0.5, 4, True), ("R2-i2", 0, 8, False)],
)
def test_updates_sum_the_gradient_and_give_only_some_weights_momentum(
    fields, momentum, real, plain
):
    labels = {word: index for index, word in enumerate(LABELS)} if plain else LABELS
    Path("vocab").write_text("".join(f"{word} {label}\n" for word, label in labels.items()))
    reference = Reference(fields, labels)
    reference.write(f"lm-{fields}", real=real)
    rwthlm(
        TRAIN, "--batch-size 3 --no-shuffling --max-epoch 2 --momentum", momentum, f"lm-{fields}"
    )
    for batch in SEQUENCES[:3], SEQUENCES[3:]:
        reference.update(
            lambda batch=batch: -sum(reference.log_probs(words).sum() for words in batch),
            0.05,
            momentum,
        )
    epochs, _, best, numbers = contents(f"lm-{fields}", real)
    np.testing.assert_allclose(numbers, reference.numbers, atol=5e-6)
    log_probs = np.concatenate([reference.log_probs(words) for words in SEQUENCES])
    assert (epochs, best) == (2, pytest.approx(math.exp(-log_probs.mean()), rel=1e-5))


def test_feedforward_updates_at_each_step_even_with_recurrent_layers():
    reference = Reference("22-r2", LABELS)
    reference.write("lm-22-r2")
    rwthlm(TRAIN, "--batch-size 9 --feedforward --max-epoch 2 --momentum 0.3 lm-22-r2")
    for t in range(max(map(len, SEQUENCES)) - 1):
        windows = [words[max(t - 1, 0) : t + 2] for words in SEQUENCES if t + 1 < len(words)]
        reference.update(
            lambda windows=windows: -sum(reference.log_probs(w, True)[-1] for w in windows),
            0.05,
            0.3,
        )
    np.testing.assert_allclose(contents("lm-22-r2")[3], reference.numbers, atol=5e-6)


@pytest.mark.parametrize(
    ("wrapping", "length", "batch", "no_boundary", "expected"),
    [
        ("verbatim", 7, 2, False, ".a. .bc. .defgh. .i."),
        ("concatenated", 6, 1, False, ".a.bc. .defgh h.i."),
        ("concatenated", 5, 1, False, ".a. .bc.d defgh h.i."),
        ("fixed", 4, 1, False, ".a.b bc.d defg gh.i i."),
        ("fixed", 5, 3, False, ".a.bc .defg gh.i. c."),
        ("fixed", 9, 99, False, ".a a. .b bc c. .d de ef fg gh h. .i i."),
        ("fixed", 6, 1, True, ".abcde efghi"),
        ("verbatim", 7, 1, True, "bc defgh"),
    ],
)
def test_wrapping(wrapping, length, batch, no_boundary, expected):
    Path("text").write_text("a\nb c\nd e f g h\ni\n")
    shape = {"word_wrapping": wrapping, "sequence_length": length, "batch_size": batch}
    settings = Settings("", map_sb=".", debug_no_sb=no_boundary, **shape)
    words = Words(list(".abcdefghi"), (10,))
    tokens, firsts, lengths = read_sequences("text", words, settings)
    text = "".join(words.words[token] for token in tokens)
    assert [text[a - 1 : a + n] for a, n in zip(firsts, lengths, strict=True)] == expected.split()


def test_resuming_repeats_an_uninterrupted_run_and_keeps_a_backup():
    options = TRAIN, "--learning-rate 0.05 --momentum 0.2 --max-epoch"
    rwthlm(*options, "2 whole-i4-m4")
    rwthlm(*options, "1 parts-i4-m4")
    first = Path("parts-i4-m4").read_bytes()
    rwthlm(*options, "2 parts-i4-m4")
    rwthlm(*options, "2 parts-i4-m4")
    rwthlm(*options, "2 --no-shuffling ordered-i4-m4")
    assert Path("whole-i4-m4").read_bytes() == Path("parts-i4-m4").read_bytes()
    assert Path("whole-i4-m4").read_bytes() != Path("ordered-i4-m4").read_bytes()
    assert Path("parts-i4-m4.bk").read_bytes() == first


def test_an_epoch_that_does_not_improve_is_undone():
    reference = Reference("i3-m3", LABELS)
    reference.write("lm-i3-m3", best=1.5)
    rwthlm(TRAIN, "--max-epoch 3 lm-i3-m3")
    assert contents("lm-i3-m3")[:3] == (3, 0.05 / 4, 1.5)
    np.testing.assert_array_equal(contents("lm-i3-m3")[3], reference.numbers)


def test_initial_weights():
    rwthlm(TRAIN, "--learning-rate 0 --max-epoch 1 lm-i20-m20")
    reference, numbers = Reference("i20-m20", LABELS), contents("lm-i20-m20")[3]
    velocities = list(reference.velocity_of.values())
    assert not numbers[velocities].any()
    assert np.delete(numbers, velocities).all()
    assert np.delete(numbers, velocities).std() == pytest.approx(0.1, rel=0.04)


@pytest.mark.parametrize(("limit", "expected"), [(0.5, 0.4), (0.15, 0.1), (0.02, 0.0125)])
@pytest.mark.parametrize("failure", [[*range(30, 6, -1), *range(7, 13)], [9, 19], [math.nan]])
def test_rate_search(limit, expected, failure):
    barely = [*range(30, 5, -1), *range(6, 11)]  # 25 falls, counting the first batch
    assert choose_rate(lambda rate: barely if rate < limit else failure) == expected


def test_self_test(capsys, monkeypatch):
    rwthlm("--vocab vocab --train text --self-test lm-r4-m5")
    assert "passed" in capsys.readouterr().out
    assert not Path("lm-r4-m5").exists()
    monkeypatch.setattr("rwlm.nn.products.add_affine_gradients", lambda *arguments: None)
    with pytest.raises(RwlmError, match=r"failed for .*layer2\.gates\.input"):
        rwthlm("--vocab vocab --train text --self-test lm-r4-m5")


def test_a_built_vocabulary_is_written_and_no_network():
    Path("text").write_text("b a\nc b\n")
    rwthlm("--train text --dev text --vocab new.gz --max-epoch 1 --learning-rate .1 lm-i2")
    rwthlm("--vocab new.gz --remap plain other-i2")
    assert Path("new.gz").read_bytes()[:2] == b"\x1f\x8b"
    assert Path("plain").read_text() == "b\t0\na\t1\nc\t2\n<sb>\t3"
    assert not Path("other-i2").exists()


def test_words_are_byte_strings(capfdbinary):
    words = [b"caf\xe9", "caf\u00e9".encode(), "cafe\u0301".encode(), "a\u00a0b".encode()]
    Path("text").write_bytes(b" ".join(words) + b"\r\n")
    rwthlm("--train text --dev text --vocab new --max-epoch 1 --learning-rate .1 --verbose lm-i2")
    assert Path("new").read_bytes().split()[::2] == [*words, b"<sb>"]
    assert b"p( caf\xe9 |" in capfdbinary.readouterr().out


def test_config_file(capsys):
    Reference("i3", LABELS).write("lm-i3")
    Path("options").write_text(
        "# all\n\n vocab = vocab # words\nppl=missing\nunk=\nnum-oovs = 3\npositional = lm-i3\n"
    )
    rwthlm("--conf options --ppl=text")
    from_file = capsys.readouterr().out
    rwthlm("lm-i3 --voc vocab --pp text --unk --num 3")
    assert capsys.readouterr().out == from_file


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("unk", "1: expected `name = value`"),
        ("voc = v", "1: there is no option 'voc'"),
        ("unk=\nunk=", "2: unk is given twice"),
        ("[a]\nunk=", "2: there is no option 'a.unk'"),
        ("batch-size = x", "1: batch-size: 'x' is not"),
    ],
)
def test_bad_config_files(text, message):
    Path("options").write_text(text)
    with pytest.raises(RwlmError, match=f"options:{message}"):
        rwthlm("--config options lm-i3")


def test_exit_statuses(rwlm_cli):
    assert "Usage" in rwlm_cli("rwthlm", "--unk").stdout
    assert "--no-bias, --no-shuffling" in rwlm_cli("rwthlm", "--no", "lm-i3", status=1).stderr
    assert "verbatim" in rwlm_cli("rwthlm", "--word-wrapping", "x", "lm-i3", status=1).stderr


@pytest.mark.parametrize(("fields", "bias", "real"), [("26-m3", True, 4), ("r3-L2", False, 8)])
def test_import_and_export(fields, bias, real):
    reference = Reference(fields, LABELS, bias)
    reference.numbers[list(reference.velocity_of.values())] = 0
    reference.numbers[:] = reference.numbers.astype(np.float32)
    reference.write(f"lm-{fields}", real=real)
    model = import_model(Source(f"lm-{fields}", "vocab"))
    expected = [reference.log_probs(words).sum() for words in SEQUENCES]
    scores = score_sentences(model.language_model("float32"), SENTENCES)
    np.testing.assert_allclose(scores, expected, atol=2e-5)
    export_model(model, Destination(f"again-{fields}"))
    assert Path(f"again-{fields}").read_bytes() == Path(f"lm-{fields}").read_bytes()


@pytest.mark.parametrize(
    ("layers", "output", "tie", "sizes", "name"),
    [
        ("embed:4,lstm:4:forget-bias=1", "sampled", True, (), "lm-i4-m4"),
        ("embed:2,history:3,rnn:5:bias=false", "classes", False, (9, 1, 2, 1, 10), "lm-36-r5"),
        ("embed:3,dense:3:activation=sigmoid", "classes", True, (1,) * 23, "lm-i3-L3"),
    ],
)
def test_exported_models_score_the_same(layers, output, tie, sizes, name, capsys):
    model = random_model(layers, 23, output, tie, sizes)
    sentences = [words for words in random_sentences(9) if words]
    Path("text").write_text("\n".join(map(" ".join, sentences)))
    export_model(model, Destination(name))
    rwthlm(f"--vocab {name}.vocab --ppl text --word-wrapping verbatim {name}")
    total = score_sentences(model.language_model("float32"), sentences).sum()
    expected = math.exp(-total / sum(len(words) + 1 for words in sentences))
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    ("layers", "message"),
    [("embed:4,gru:4", "nothing like gru:4"), ("embed:4,lstm:5", "name the file lm-i4-m5")],
)
def test_what_cannot_be_exported(layers, message):
    with pytest.raises(RwlmError, match=message):
        export_model(random_model(layers), Destination("lm-i4-m4"))
    assert not Path("lm-i4-m4").exists()


def test_a_word_that_rwthlm_would_split_is_not_exported():
    model = random_model("embed:4,lstm:4")
    model.vocabulary.words[2] = "\fpage"
    with pytest.raises(RwlmError, match="would split"):
        export_model(model, Destination("lm-i4-m4"))
    assert not Path("lm-i4-m4").exists()


def test_the_options_that_export_suggests_can_be_pasted(caplog):
    with caplog.at_level("INFO", "rwlm"):
        export_model(random_model("embed:4,lstm:4"), Destination("Tom's lm-i4-m4"))
    assert shlex.split(caplog.text.partition("and: ")[2])[:2] == ["--vocab", "Tom's lm-i4-m4.vocab"]

"""PyTorch's modules on packed sequences, and its word_language_model. See record.py."""

import torch
from record import LENGTHS, WORDS, B, D, H, T, V, normal
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


def randomised(module):
    for parameter in module.parameters():
        parameter.data = torch.from_numpy(normal(*parameter.shape))
    return module


def cell_case(rnn):
    widths = [H, rnn.proj_size or H] if isinstance(rnn, nn.LSTM) else [H]  # c before h
    states = [normal(B, width) for _ in range(rnn.num_layers) for width in widths]
    inputs = {"x": normal(B, T, D)} | {f"state{i}": state for i, state in enumerate(states)}
    leaves = {name: torch.tensor(value, requires_grad=True) for name, value in inputs.items()}
    x, *states = leaves.values()
    initial = [torch.stack(states[k :: len(widths)]) for k in range(len(widths))]
    packed = pack_padded_sequence(x, LENGTHS, batch_first=True)
    y, final = rnn(packed, tuple(initial[::-1]) if len(widths) == 2 else initial[0])
    final = final[::-1] if len(widths) == 2 else [final]
    finals = [part[layer] for layer in range(rnn.num_layers) for part in final]
    outputs = {"y": pad_packed_sequence(y, batch_first=True)[0]}
    outputs |= {f"state{i}": state for i, state in enumerate(finals)}
    seeds = {name: normal(*value.shape) for name, value in outputs.items()}
    sum((outputs[name] * torch.from_numpy(seeds[name])).sum() for name in seeds).backward()
    return {
        "w": rnn.state_dict(),
        "in": inputs,
        "out": {name: value.detach() for name, value in outputs.items()},
        "seed": seeds,
        "dw": {name: parameter.grad for name, parameter in rnn.named_parameters()},
        "din": {name: leaf.grad for name, leaf in leaves.items()},
    }


@torch.no_grad()
def model_case(rnn, tied=False):
    model = nn.ModuleDict(
        {"encoder": nn.Embedding(V, rnn.input_size), "rnn": rnn, "decoder": nn.Linear(H, V)}
    )
    if tied:
        model.decoder.weight = model.encoder.weight
    randomised(model)
    logits = model.decoder(rnn(model.encoder(torch.from_numpy(WORDS)))[0])
    return {"w": model.state_dict(), "out": {"log_probs": logits.log_softmax(-1)}}


def record():
    cells = {
        "lstm": nn.LSTM(D, H, 2),
        "projected": nn.LSTM(D, H, proj_size=2),
        "gru": nn.GRU(D, H),
        "relu": nn.RNN(D, H, nonlinearity="relu", bias=False),
    }
    cases = {name: cell_case(randomised(rnn)) for name, rnn in cells.items()}
    cases["model-lstm"] = model_case(nn.LSTM(H, H, 2), tied=True)
    cases["model-gru"] = model_case(nn.GRU(D, H, 2))
    cases["model-rnn"] = model_case(nn.RNN(D, H))
    return torch.__version__, cases

"""rwthlm's faults, numbered as in docs/from-rwthlm.md. Those of lattices are tested with them."""

import math
from pathlib import Path

import click
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rwlm.errors import RwlmError
from rwlm.formats.rwthlm.names import parse_name, spelled
from rwlm.tasks.rwthlm.rate_search import choose_rate
from tests.rwthlm_support import LABELS, Reference, contents, folder, rwthlm, token_lines

pytestmark = pytest.mark.usefixtures(folder.__name__)
PPL, TRAIN = "--vocab vocab --ppl text", "--vocab vocab --train text --dev text"
RESCORE = "--vocab vocab --lambda 1 --pruning-threshold 0"


@pytest.fixture
def network(tmp_path):
    reference = Reference("i3-m3", LABELS)
    reference.write(tmp_path / "lm-i3-m3")
    return reference


@pytest.fixture
def perplexity(network, capsys):
    def measure(options="", name="lm-i3-m3"):
        rwthlm(PPL, options, name)
        return float(capsys.readouterr().out.split()[-1])

    return measure


def refused(message, *arguments):
    with pytest.raises((RwlmError, click.UsageError), match=message):
        rwthlm(*arguments)


def test_1_the_size_is_checked(network, perplexity):
    network.write("float-i3-m3", real=4)
    assert perplexity(name="float-i3-m3") == perplexity()
    refused("It has biases: leave out --no-bias", PPL, "--no-bias lm-i3-m3")
    Reference("i3-m3", LABELS, bias=False).write("bare-i3-m3")
    refused("It has no biases: pass --no-bias", PPL, "bare-i3-m3")
    refused("another vocabulary", PPL, "--map-sb other lm-i3-m3")
    Path("cut-i3-m3").write_bytes(Path("lm-i3-m3").read_bytes()[:-8])
    refused("cut short", PPL, "cut-i3-m3")
    network.numbers[5] = math.nan
    network.write("nan-i3-m3")
    refused("not finite", PPL, "nan-i3-m3")


def test_2_blank_lines_and_markers_add_nothing(perplexity):
    clean, lines = perplexity(), Path("text").read_text().splitlines()
    Path("text").write_text("\ufeff" + "".join(f"<s> {line} </s>\r\n \r\n" for line in lines))
    assert perplexity() == clean


def test_3_the_unknown_token_is_divided_once(network, capsys):
    Path("lattice").write_text(
        "N=3 L=2\nI=0 t=0\nI=1 t=1\nI=2 t=2\n"
        "J=0 S=0 E=1 W=zebra v=1 a=0 l=-1\nJ=1 S=1 E=2 W=<sb> v=1 a=0 l=-1\n"
    )
    Path("text").write_text("zebra\n")
    expected = math.log(10) - network.log_probs(["<sb>", "<unk>", "<sb>"]).sum()
    rwthlm(RESCORE, "--unk --num-oovs 9 lattice lm-i3-m3")
    cost = capsys.readouterr().out.split("single best:")[1].split()[0]
    assert float(cost) == pytest.approx(expected, abs=1e-4)
    rwthlm(PPL, "--unk --num-oovs 9 lm-i3-m3")
    assert float(capsys.readouterr().out.split()[-1]) == pytest.approx(math.exp(expected / 2))


def test_4_the_state_is_reset_at_each_cut(network, perplexity):
    Path("text").write_text("a b c\n")
    pieces = [network.log_probs(words) for words in (["<sb>", "a", "b"], ["b", "c", "<sb>"])]
    for options in "--sequence-length 3", "--batch-size 2":
        assert perplexity(options) == pytest.approx(math.exp(-np.mean(pieces)))


def test_5_resuming_says_what_it_ignores_and_lacks(network, caplog):
    rwthlm(TRAIN, "--learning-rate 0.5 --max-epoch 2 lm-i3-m3")
    assert "--learning-rate 0.5 is ignored" in caplog.text
    assert "trained with momentum" in caplog.text
    assert contents("lm-i3-m3")[1] == 0.05


def test_7_an_exploding_epoch_is_undone(network):
    network.write("lm-i3-m3", rate=1e38)
    rwthlm(TRAIN, "--sequence-length 4 --max-epoch 2 lm-i3-m3")
    assert contents("lm-i3-m3")[:3] == (2, 5e37, 1e6)
    np.testing.assert_array_equal(contents("lm-i3-m3")[3], network.numbers)


def test_8_options_that_need_unk(perplexity, caplog):
    Path("text").write_text("a <unk>\n")
    Path("options").write_text("unk = false\nnum-oovs = 7\n")
    assert perplexity("--config options") == perplexity()
    assert "no effect without --unk" in caplog.text
    assert perplexity("--unk --num-oovs 7") == pytest.approx(2 * perplexity())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("</s> 3\na 90\nb 30\nc 7\nd 1\ne 1\n", "looks like word counts"),
        ("a 1\nb NOUN\n", "vocab:2: the class of 'b' is 'NOUN'"),
        ("a 1\nb -1\n", "vocab:2: the class of 'b' is '-1'"),
        ("a 1\nb\n", "vocab:2: 'b' has no class"),
        ("a\nb\na\n", "vocab:3: 'a' is already on line 1"),
    ],
)
def test_9_doubtful_vocabularies_start_no_network(text, message):
    Path("vocab").write_text(text)
    refused(message, TRAIN, "new-i3")


def test_9_a_blank_line_is_a_word_only_for_a_network_that_has_it(perplexity, caplog):
    clean = perplexity()
    Path("vocab").write_text(Path("vocab").read_text() + "\n")
    assert perplexity() == clean
    old = Reference("i3", {"a": 0, "": 1, "b": 2, "<sb>": 3})
    old.write("old-i3")
    Path("vocab").write_text("a\n\nb\n")
    Path("text").write_text("b\n")
    expected = math.exp(-old.log_probs(["<sb>", "b", "<sb>"]).mean())
    assert perplexity(name="old-i3") == pytest.approx(expected)
    assert "vocab:2: the blank line counts as a word" in caplog.text


def test_9_a_mistyped_vocabulary_name(network, caplog):
    refused("another vocabulary", "--vocab vocap --train text --dev text lm-i3-m3")
    assert "vocap does not exist" in caplog.text
    assert not Path("vocap").exists()


def test_10_a_boundary_token_in_the_training_text():
    Path("text").write_text("a <sb> b\n")
    rwthlm("--vocab new --train text --dev text --max-epoch 1 --learning-rate 0.1 new-i2")
    assert Path("new").read_text() == "a\t0\nb\t1\n<sb>\t2"


def test_11_long_texts_do_not_drift(perplexity):
    short = perplexity("--word-wrapping verbatim")
    Path("text").write_text(Path("text").read_text() * 8000)
    assert perplexity("--word-wrapping verbatim") == pytest.approx(short, rel=1e-7)


def test_11_and_12_tiny_probabilities_are_shown_in_text_order(network, capsys):
    network.a[0] = 150
    network.write("lm-i3-m3")
    rwthlm(PPL, "--verbose --batch-size 3 --sequence-length 4 lm-i3-m3")
    words, probabilities, log10 = zip(*token_lines(capsys.readouterr().out), strict=True)
    assert list(words) == Path("text").read_text().replace("\n", " <sb> ").split()
    assert min(log10) < -60  # beyond float32
    np.testing.assert_allclose(np.log10(probabilities), log10, atol=2e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--vocab absent --ppl text lm-i3-m3", "absent: cannot be read"),
        ("--vocab vocab --ppl absent lm-i3-m3", "absent: cannot be read"),
        (f"{PPL} absent-i3", "absent-i3: does not exist"),
        ("--ppl text lm-i3-m3", "vocabulary is missing"),
        ("--vocab vocab --ppl vocab lm-i3-m3", "vocab:1: '7' is not in the vocabulary"),
        (f"{PPL} --unk --map-unk UNK lm-i3-m3", "does not list UNK"),
        (f"{PPL} --word-wrapping verbatim --sequence-length 6 lm-i3-m3", "(?s)text:1: .* 7 or"),
        (f"{PPL} --word-wrapping free lm-i3-m3", "'free' is not one of"),
        (f"{PPL} --lambda 0.5 lm-i3-m3", "--lambda is for lattices"),
        (f"{PPL} --remap text lm-i3-m3", "would overwrite text"),
        (f"{TRAIN} --momentum nan lm-i3-m3", "must be finite"),
        ("--train text lm-i3-m3", "needs --dev"),
        ("--vocab vocab --lambda 1 lattice lm-i3-m3", "need both"),
        (f"{RESCORE} --batch-size 2 lattice lm-i3-m3", "must be 1"),
    ],
)
def test_18_bad_input_is_named(network, arguments, message):
    refused(message, arguments)


@pytest.mark.parametrize(
    ("path", "layers"),
    [
        ("exp-l2/my-best-lm-v2-i300-M300.bin", "i300-m300"),
        ("i5-390-290x", "390-i90"),
        ("lm", None),
        ("lm-m3", None),
        ("lm-37", None),
        ("lm-i0", None),
        ("lm-I3-l3", None),
        ("lm-i3-old", None),
    ],
)
def test_19_names(path, layers):
    if layers:
        assert spelled(parse_name(path)) == layers
    else:
        refused(path, "--vocab vocab", path)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.text("-ilmR2390x./", max_size=9))
def test_19_any_name_is_read_or_refused(tail):
    try:
        fields = parse_name(f"lm-i4-{tail}")
    except RwlmError:
        return
    assert parse_name(f"lm-{spelled(fields)}") == fields


def test_20_the_search_copes_with_no_bias_and_few_batches(capsys):
    rwthlm(TRAIN, "--no-bias --momentum 0.1 --max-epoch 1 found-i4-m4")
    rate = contents("found-i4-m4")[1]
    assert math.log2(rate / 0.1).is_integer()
    rwthlm(TRAIN, "--no-bias --momentum 0.1 --max-epoch 1 --learning-rate", rate, "given-i4-m4")
    assert Path("found-i4-m4").read_bytes() == Path("given-i4-m4").read_bytes()


def test_20_the_search_ends():
    assert choose_rate(lambda rate: [9, 9 + abs(rate - 0.025)]) == 0.025
    with pytest.raises(RwlmError, match="diverges at every"):
        choose_rate(lambda rate: [math.inf])


def test_21_unk_with_a_built_vocabulary():
    Path("dev").write_text("a\nzebra\n")
    refused("dev:2: 'zebra'", "--unk --train text --dev dev new-i3")


@pytest.mark.parametrize("wrapping", ["fixed", "verbatim", "concatenated"])
def test_22_nothing_to_predict(network, wrapping):
    refused("1 is not in the range", PPL, "--sequence-length 1 lm-i3-m3")
    Path("text").write_text("")
    refused("text: has no sentences", PPL, "--word-wrapping", wrapping, "lm-i3-m3")


@pytest.mark.parametrize("rate", [1e30, 20])
def test_23_a_first_epoch_that_diverges(rate, capsys):
    refused("diverged in every epoch", TRAIN, "--max-epoch 2 new-i3-m3 --learning-rate", rate)
    assert f"epoch 2, learning rate {rate / 2:g}" in capsys.readouterr().out
    assert not Path("new-i3-m3").exists()


def test_24_training_stops(network):
    network.write("lm-i3-m3", best=1.5)
    rwthlm(TRAIN, "lm-i3-m3")
    assert contents("lm-i3-m3")[0] == 7


def test_24_write_errors(network, capsys, monkeypatch):
    refused("absent/lm-i3: cannot be written", TRAIN, "absent/lm-i3")
    assert "epoch" not in capsys.readouterr().out

    def fill_disk(*arguments):
        raise OSError(28, "No space left on device")

    before = Path("lm-i3-m3").read_bytes()
    monkeypatch.setattr("rwlm.formats.rwthlm.network.Header.packed", fill_disk)
    refused("No space left", TRAIN, "--max-epoch 2 lm-i3-m3")
    assert Path("lm-i3-m3").read_bytes() == before


def test_25_ppl_with_lattices(network):
    refused("--ppl cannot be combined with lattices", RESCORE, "--ppl text lattice lm-i3-m3")

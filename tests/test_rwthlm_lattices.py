"""The lattice half of the rwthlm front end."""

import contextlib
import gzip
import io
import json
import math
import random
import re
import shutil
from pathlib import Path

import pytest

from rwlm.errors import RwlmError, UsageError
from rwlm.formats.arpa import read_arpa
from rwlm.tasks.rwthlm.lattices import LatticeOptions, rescore_lattices
from tests.lattice_samples import random_links
from tests.ngram_samples import random_entries, unigram_entries, word_log_probs, write_arpa
from tests.rwthlm_support import rwthlm

# The sample model's boundary token is </s>.
UNIGRAMS = {"a": 0.4, "b": 0.2, "sil": 0.05, "<unk>": 0.25, "</s>": 0.1}
PLAIN = """N=4 L=4
I=0 t=0
I=1 t=0.1
I=2 t=0.2
I=3 t=0.3
J=0 S=0 E=1 W=a v=1 a=-10 l=-1
J=1 S=1 E=2 W=b v=1 a=-10 l=-2
J=2 S=1 E=2 W=a v=1 a=-20 l=-3
J=3 S=2 E=3 W=</s> v=1 a=0 l=-4
"""
COST = 20 - math.log(0.4 * 0.2 * 0.1)


@pytest.fixture
def rescore(tmp_path, monkeypatch, capsys):
    """Gives the best cost and the output."""
    monkeypatch.chdir(tmp_path)
    model = read_arpa(write_arpa(tmp_path / "lm", unigram_entries(UNIGRAMS)))

    def run(text, others=(), **options):
        Path("x.lat").write_text(text)
        chosen = LatticeOptions(**{"neural_weight": 1, "pruning_threshold": 0} | options)
        rescore_lattices(model, [*others, "x.lat"], chosen)
        output = Path("x.lat.ctm" if chosen.output == "ctm" else "x.lat.rescored")
        return best_costs(capsys.readouterr().out)[-1], output.read_text()

    return run


def best_costs(printed):
    return [float(cost) for cost in re.findall(r"single best: (\S+)", printed)]


def cost_and_words(rescore, text, **options):
    cost, ctm = rescore(text, output="ctm", **options)
    return pytest.approx(cost, abs=1e-4), [line.split()[-1] for line in ctm.splitlines()]


def test_fault_3_unknown_words_are_divided_once(rescore):
    found = cost_and_words(rescore, PLAIN.replace("W=b", "W=zz"), unk=True, num_oovs=4)
    assert found == (20 - math.log(0.4 * 0.25 / 5 * 0.1), ["a", "zz"])


def test_fault_13_the_separator_after_l_stays(rescore):
    output = rescore(PLAIN.replace("a=-10 l=-1", "l=-1\ta=-10"))[1]
    assert "J=0 S=0 E=1 W=a v=1 l=-0.916291\ta=-10\n" in output


def test_fault_14_labels_tell_words_from_silence(rescore, caplog):
    assert cost_and_words(rescore, PLAIN.replace("l=-2", "l=0")) == (COST, ["a", "b"])
    without_b = 20 - math.log(0.4 * 0.1)
    for label in "sil", "[SILENCE]", "hush":
        text = PLAIN.replace("W=b v=1 a=-10 l=-2", f"W={label} a=-10 l=0")
        assert cost_and_words(rescore, text) == (without_b, ["a"])
    for label in "!NULL", "<s>", "[NOISE]":
        assert cost_and_words(rescore, PLAIN.replace("W=b", f"W={label}")) == (without_b + 2, ["a"])
    assert rescore("wdpenalty=-3\n" + PLAIN)[0] == pytest.approx(COST)
    assert "wdpenalty= in the header is not used" in caplog.text


def test_fault_15_node_order_several_ends_and_a_scale_of_zero(rescore):
    shuffled = PLAIN.replace("I=1 t=0.1\nI=2 t=0.2", "I=2 t=0.2\nI=1 t=0.1")
    assert rescore(shuffled, output="ctm") == rescore(PLAIN, output="ctm")
    for time, acoustic, cost in (0.3, -1, 11 - math.log(0.04)), (0.3, -99, COST), (0.2, -1, COST):
        text = PLAIN.replace("N=4 L=4", "N=5 L=5") + f"I=4 t={time}\n"
        text += f"J=4 S=1 E=4 W=</s> a={acoustic} l=-1\n"
        assert rescore(text)[0] == pytest.approx(cost)
    cost, output = rescore(PLAIN, lm_scale=0, look_ahead_semiring="log")
    assert cost == 20 and "l=-0.916291" in output


def test_fault_16_a_cost_of_zero_is_a_cost(rescore):
    text = PLAIN.replace("a=-10", "a=0")
    output = rescore(text, lm_scale=0, pruning_threshold=5, output="expanded-lattice")[1]
    assert "NODES=5\n" in output  # the path that costs 20 is gone


def test_fault_17_expanded_output_can_be_read_again(rescore):
    cost, expanded = rescore(PLAIN, output="expanded-lattice")
    assert cost_and_words(rescore, expanded) == (cost, ["a", "b"])


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.replace(" v=1", ""),
        PLAIN.replace("</s>", "!NULL"),
        PLAIN.replace("</s>", "!SENT_END"),
        PLAIN.replace("W=</s> v=1 a=0 l=-4", "W=!NULL a=0 l=0"),
        PLAIN.replace("L=4", "L=3").replace("N=4", "N=3").replace("I=3 t=0.3\n", "")[:-32],
        PLAIN.replace("a=0", "a=5").replace("a=-10 l=-1", "a=-15 l=-1"),
        PLAIN.replace("W=a v=1 a=-10", "a=-10").replace("t=0.1", "t=0.1 W=a"),
        PLAIN.replace("t=0.1", "t=0"),
    ],
    ids=range(8),
)
def test_fault_18_ordinary_lattices_are_read(rescore, text):
    assert cost_and_words(rescore, text) == (COST, ["a", "b"])
    assert rescore(text)[1].count("J=") == text.count("J=")
    assert cost_and_words(rescore, rescore(text, output="expanded-lattice")[1])[0] == COST


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (PLAIN.replace("W=b", "W=zz"), {}, "x.lat:7: 'zz' is not in the vocabulary"),
        (PLAIN.replace("l=-2", "l=-2 l=-3"), {}, "x.lat:7: l= appears twice"),
        (PLAIN.replace("t=0.1", "t=0.25"), {}, "x.lat:7: this link goes back in time"),
        (PLAIN.replace("L=4", "L=5"), {}, "x.lat:1: the header promises 5 links"),
        (PLAIN.replace("</s>", "b"), {"set_sb_last": True}, "x.lat:9: this link's word would"),
        (PLAIN, {"set_sb_next_to_last": True}, "x.lat:7: this link's word would"),
        (PLAIN, {"clear_initial_links": True}, "x.lat:6: --clear-initial-links would"),
    ],
    ids=range(7),
)
def test_fault_18_bad_lattices_are_named(rescore, caplog, text, options, message):
    with pytest.raises(RwlmError, match="1 of 1"):
        rescore(text, **options)
    assert message in caplog.text


@pytest.mark.parametrize(
    "options", [{"output": "slf"}, {"neural_weight": 2}, {"lm_scale": math.nan}, {"dp_order": -1}]
)
def test_fault_18_bad_options_are_named(rescore, options):
    with pytest.raises(UsageError):
        rescore(PLAIN, **options)


def test_fault_25_long_paths_and_bad_neighbours(rescore, caplog):
    lines = [f"I={n} t={n / 100}" for n in range(1501)]
    lines += [f"J={n} S={n} E={n + 1} W=a a=-1 l=-1" for n in range(1500)]
    with pytest.raises(RwlmError, match="1 of 2"):
        rescore("\n".join(lines), others=["missing.lat"], output="ctm")
    assert "missing.lat" in caplog.text
    assert Path("x.lat.ctm").read_text().count("\n") == 1500


def test_compressed_input_gives_compressed_output(rescore):
    Path("y.lat.gz").write_bytes(gzip.compress(PLAIN.encode()))
    output = rescore(PLAIN, others=["y.lat.gz"])[1]
    assert gzip.decompress(Path("y.lat.rescored.gz").read_bytes()).decode() == output


def test_words_are_byte_strings(tmp_path):
    (tmp_path / "y").write_bytes(PLAIN.replace("W=b", "W=gr\xfcn").encode("latin-1"))
    model = read_arpa(write_arpa(tmp_path / "lm", unigram_entries(UNIGRAMS)))
    with contextlib.redirect_stdout(io.StringIO()):
        rescore_lattices(model, [tmp_path / "y"], LatticeOptions(1, 0, output="ctm", unk=True))
    assert (tmp_path / "y.ctm").read_bytes().endswith(b" gr\xfcn\n")


def node_by_node(links, times, entries, beam, limit, order):
    """rwthlm's search, literally: the best cost, and the numbers of survivors and of hypotheses."""
    finished = []

    def visit(node):
        for link in links:
            if link.source == node and link.target not in finished:
                visit(link.target)
        finished.append(node)

    visit(0)
    finished.reverse()
    nodes = sorted(finished, key=times.__getitem__)
    at, now, created = {node: [] for node in nodes} | {0: [(0, ())]}, 0, 1
    for node in nodes[:-1]:
        if times[node] > now:
            now = times[node]
            rivals = [other for other in nodes if times[other] == now and at[other]]
            lowest = min(min(at[other])[0] for other in rivals)
            for other in rivals:
                kept = {}
                for rank, (cost, words) in enumerate(sorted(at[other])):
                    if rank == 0 or cost <= lowest + beam:
                        kept.setdefault(words[-order:], (cost, words))
                at[other] = list(kept.values())[: limit or None]
        for link in (link for link in links if link.source == node):
            for cost, words in at[node]:
                if link.language:
                    words += (link.word.replace("z", "<unk>") if link.word else "</s>",)
                    network = math.exp(word_log_probs(entries, words)[-2])
                    cost -= 2 * math.log(0.4 * math.exp(link.language) + 0.6 * network)
                at[link.target].append((cost - link.acoustic, words))
                created += 1
    return min(at[nodes[-1]])[0], sum(map(len, at.values())), created


@pytest.mark.parametrize("seed", range(30))
def test_pruning_by_waves_equals_pruning_node_by_node(tmp_path, capsys, seed):
    rng, links, entries = random.Random(seed), random_links(seed, nodes=12), random_entries(3)
    times = [0, *sorted(rng.choices(range(8), k=12))]  # many links take no time
    lines = [f"I={node} t={time}" for node, time in enumerate(times)]
    for n, (source, target, word, a, l) in enumerate(links):
        label = word or ("</s>" if l else "sil")
        lines.append(f"J={n} S={source} E={target} W={label} a={a} l={l}")
    (tmp_path / "x").write_text("\n".join(lines))
    settings = rng.choice([1, 4, 99]), rng.choice([0, 2]), rng.choice([1, 3])
    options = LatticeOptions(0.6, *settings, lm_scale=2, output="expanded-lattice", unk=True)
    rescore_lattices(read_arpa(write_arpa(tmp_path / "lm", entries)), [tmp_path / "x"], options)
    cost, survivors, created = node_by_node(links, times, entries, *settings)
    printed = capsys.readouterr().out
    assert best_costs(printed) == pytest.approx([cost], abs=1e-4)
    assert f"{created} hypotheses, {created - survivors} pruned" in printed


def words_and_scores(path):
    """The final links of an expanded lattice come in no set order."""
    text = Path(path).read_text()
    finals = sorted(re.findall(r"(S=\d+ E=\d+) W=\S+ v=-1", text))
    text = re.sub(r"S=\d+ E=\d+(?= W=\S+ v=-1)", "", text)
    parts = re.split(r"\bl=(\S+)", text)
    return (parts[::2], finals), [float(score) for score in parts[1::2]]


@pytest.mark.parametrize("case", ["plain", "silence-oov", "dependent"])
@pytest.mark.parametrize("output", ["ctm", "lattice", "expanded-lattice"])
def test_results_of_the_real_program(shared, tmp_path, monkeypatch, capsys, case, output):
    folder = shared / "fixtures/rwthlm" / f"lattice-{case}"
    expected = json.loads((folder / "expected.json").read_text())
    monkeypatch.chdir(tmp_path)
    for name in [*expected["lattices"], expected["network"], "vocab.txt"]:
        shutil.copyfile(folder / name, name)

    for run in expected["runs"]:
        # The real program divides by K + 1 twice.
        options = " ".join(run["options"]).replace("--num-oovs 3", "--num-oovs 15")
        rwthlm(options, "--output", output, *expected["lattices"], expected["network"])
        printed, results = capsys.readouterr().out, run["results"]
        assert best_costs(printed) == pytest.approx([r["best_cost"] for r in results], abs=2e-4)
        links = [line.split("\t")[:2] for line in printed.splitlines() if "\t" in line]
        assert [word for word, _ in links] == [w for r in results for w in r["best_words"]]
        assert [int(link) for _, link in links] == [n for r in results for n in r["best_links"]]
        for result in results:
            if output in result:
                ours = result["input"] + (".ctm" if output == "ctm" else ".rescored")
                text, scores = words_and_scores(folder / result[output])
                assert words_and_scores(ours) == (text, pytest.approx(scores, abs=1e-4))


def test_a_space_in_a_path_stays_within_its_field(rescore):
    Path("my x.lat").write_text(PLAIN)
    rescore(PLAIN, others=["my x.lat"], output="ctm")
    assert Path("my x.lat.ctm").read_text().startswith("my_x.lat 1 0.000 0.100 a\n")
    rescore(PLAIN, others=["my x.lat"], output="expanded-lattice")
    assert "UTTERANCE=my\\040x\n" in Path("my x.lat.rescored").read_text()

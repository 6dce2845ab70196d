import gzip
import json
import math

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rwlm.errors import FormatError
from rwlm.formats.nbest import FORMATS, read_lists
from rwlm.formats.nbest.lists import OldLm

LN10 = math.log(10)
# utterance, text, acoustic, old LM
ROWS = [
    ("a-7", "red fox", -10.0, -3.0),
    ("a-7", "", -12.0, -1.0),
    ("b", "café\xa0noir", -5.0, -2.5),
]


def list_files(format, rows=ROWS):
    """{name: content} of the same lists in one format. A lone file is named "lists"."""
    if format == "jsonl":
        records = [dict(zip(("utt", "text", "am", "lm"), row, strict=True)) for row in rows]
        return {"lists": "".join(json.dumps(r, ensure_ascii=False) + "\n" for r in records)}
    if format == "moses":
        lines = [f"{u} ||| {t} ||| Acoustic0= {a} LM0= {l} ||| 0\n" for u, t, a, l in rows]
        return {"lists": "".join(lines)}
    files = {}
    for rank, (utterance, text, acoustic, lm) in enumerate(rows, 1):
        count = len(text.split(" ")) if text else 0
        if format == "srilm":
            lines = {f"{utterance}.nbest": f"{acoustic / LN10} {lm / LN10} {count} {text}"}
        else:
            values = {"words_text": text, "ac_cost": -acoustic, "lm_cost": -lm}
            lines = {name: f"{utterance}-{rank} {value}" for name, value in values.items()}
        for name, line in lines.items():
            files[name] = files.get(name, "") + line + "\n"
    return files


def save(folder, files, encode=str.encode):
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(encode(content))
    return folder / "lists" if "lists" in files else folder


def read_rows(path, format):
    return [
        (nbest.utterance, " ".join(h.words), round(h.acoustic, 6), round(h.old_lm, 6))
        for nbest in read_lists(path, format)
        for h in nbest.hypotheses
    ]


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize(
    "encode",
    [
        str.encode,
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.rstrip("\n").encode(),
        lambda text: ("\n" + text.replace("\n", " \n\n")).encode(),
        lambda text: text.replace("red fox", "<s> red fox </s>").encode(),
        lambda text: text.replace("é", "e\u0301").encode(),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["clean", "windows", "cr", "unended", "blanks", "markers", "decomposed", "gzip"],
)
def test_every_format_gives_natural_logs_however_it_is_saved(tmp_path, format, encode):
    assert read_rows(save(tmp_path, list_files(format), encode), format) == ROWS


def test_kaldi_recipe_layout_keeps_the_graph_cost_apart(tmp_path):
    files = {
        "words_text": "spk-7-1 red fox\n",
        "acwt": "spk-7-1 280.77\n",
        "lmwt.withlm": "spk-7-1 9.31\n",
        "lmwt.nolm": "spk-7-1 4\n",
    }
    (nbest,) = read_lists(save(tmp_path, files), "kaldi")
    assert nbest.utterance == "spk-7"
    assert nbest.hypotheses[0][1:5] == pytest.approx((2, -280.77, -5.31, -4))


def test_srilm_forms_with_headers_are_in_bytelogs(tmp_path):
    files = {
        "sw1.A.score": "NBestList1.0\n(-2750) <s> red -pau- fox </s>\n",
        "sw1.B.score": "NBestList2.0\n(-2750) red ( st: 0.10 et: 0.39 g: -2 a: -1300 ) "
        "r ( st: 0.10 et: 0.20 g: 0 a: -600 ) d ( st: 0.21 et: 0.39 g: 0 a: -700 ) "
        "fox ( st: 0.40 et: 0.85 g: -6 a: -1442 )\n",
        ".DS_Store": "\0",
    }
    first, second = read_lists(save(tmp_path, files), "srilm")
    bytelog = 0.04446953 * LN10
    assert (first.utterance, first.old_lm, second.utterance) == ("sw1.A", OldLm.HIDDEN, "sw1.B")
    assert first.hypotheses[0].words == second.hypotheses[0].words == ["red", "fox"]
    assert first.hypotheses[0][1:4] == pytest.approx((2, -2750 * bytelog, 0))
    assert second.hypotheses[0][1:4] == pytest.approx((2, -2742 * bytelog, -8 * bytelog))


def test_srilm_word_count_is_taken_as_given(tmp_path):
    (nbest,) = read_lists(save(tmp_path, {"u": "-1 -1 1 red [noise]\n"}), "srilm")
    assert nbest.hypotheses[0].length == 1


@pytest.mark.parametrize(
    "line",
    [
        "0 ||| red fox  ||| LM0= -2.418 TM0= -1.2 -3.4 WordPenalty0= -2 ||| -1.93",
        "0||| red fox  ||| d: 0 lm: -2.418 tm: -1.2 -3.4 w: -2 ||| -1.93 ||| 0-0 1-1",
    ],
)
def test_moses_translation_lists_give_their_total_and_their_lm(tmp_path, line):
    assert read_rows(save(tmp_path, {"lists": line}), "moses") == [("0", "red fox", -1.93, -2.418)]


def test_jsonl_may_nest_a_beam_and_name_its_fields_otherwise(tmp_path):
    record = {"id": 3, "nbest": [{"text": " Red,\nfox.", "score": -1}, {"hyp": "", "score": -2}]}
    path = save(tmp_path, {"lists": json.dumps(record)})
    assert read_rows(path, "jsonl") == [("3", "Red, fox.", -1, 0), ("3", "", -2, 0)]


KALDI = list_files("kaldi")
GOOD = '{"utt": "u", "text": "a", "am": -1}\n'


@pytest.mark.parametrize(
    ("format", "files", "message"),
    [
        ("kaldi", KALDI | {"ac_cost": "a-7-1 1\nb-3 1\n"}, "ac_cost:2: has 'b-3' where"),
        ("kaldi", KALDI | {"lm_cost": "a-7-1 1\n"}, "lm_cost: ends before the cost of 'a-7-2'"),
        ("kaldi", KALDI | {"words_text": "a-7-1 x\n"}, "fewer lines than ac_cost"),
        ("kaldi", KALDI | {"words_text": "red fox\n"}, "words_text:1: .* rank"),
        ("kaldi", KALDI | {"acwt": ""}, "both ac_cost and acwt"),
        ("kaldi", {"words_text": ""}, "no acoustic costs"),
        ("kaldi", {"lists": ""}, "not a folder"),
        ("srilm", {"u": ""}, "u: is empty"),
        ("srilm", {"u": "-1 -2 red fox\n"}, "u:1: the word count"),
        ("srilm", {"u": "NBestList1.0\n-5 red\n"}, "u:2: starts with '-5'"),
        ("srilm", {"u": "NBestList2.0\n(-5) red ( st: 0\n"}, "u:2: 'red' is not followed"),
        ("srilm", {"u.hyp": "0 0 0", "u.txt": "0 0 0"}, "already had a list"),
        ("moses", {"lists": GOOD}, "lists:1: has 1 of the 4 fields"),
        ("moses", {"lists": "0 ||| a ||| LM0= nan ||| 1"}, "lists:1: a feature"),
        ("jsonl", {"lists": ""}, "holds no hypotheses"),
        ("jsonl", {"lists": GOOD + GOOD[:-5]}, "lists:2: is not JSON"),
        ("jsonl", {"lists": "[]"}, "not a JSON object"),
        ("jsonl", {"lists": GOOD.replace('"a"', '"\\ud800"')}, "lists:1: is not JSON"),
        ("jsonl", {"lists": GOOD.replace("am", "confidence")}, "none of 'am', 'score'"),
        ("jsonl", {"lists": GOOD.replace("-1", "-Infinity")}, "am should be a finite number"),
        ("jsonl", {"lists": GOOD.replace('"u"', '"u 1"')}, "cannot be an utterance id"),
        ("jsonl", {"lists": GOOD + GOOD.replace("}", ', "lm": -1}')}, "lists:2: the scores"),
        ("jsonl", {"lists": GOOD + GOOD.replace('"u"', '"v"') + GOOD}, "lists:3: .* already"),
    ],
)
def test_bad_lists_are_refused_with_place_and_cause(tmp_path, format, files, message):
    with pytest.raises(FormatError, match=message):
        list(read_lists(save(tmp_path, files), format))


SPLINTERS = [
    "\n",
    " ",
    "|||",
    "-",
    '"',
    "{",
    "[",
    "null",
    "nan",
    "1e999",
    "(",
    "NBestList2.0\n",
    "",
]


@pytest.mark.parametrize("format", FORMATS)
@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_damaged_lists_are_read_or_refused_cleanly(tmp_path, format, data):
    files = list_files(format)
    name = data.draw(st.sampled_from(sorted(files)))
    first = data.draw(st.integers(0, len(files[name])))
    last = first + data.draw(st.integers(0, 6))
    splinter = data.draw(st.sampled_from(SPLINTERS) | st.text(max_size=3))
    files[name] = files[name][:first] + splinter + files[name][last:]
    try:
        rows = read_rows(save(tmp_path, files), format)
    except FormatError as error:
        assert str(error).startswith(str(tmp_path))
    else:
        assert all(math.isfinite(acoustic + lm) for _, _, acoustic, lm in rows)

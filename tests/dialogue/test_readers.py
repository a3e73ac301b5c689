"""Each format gives the right dialogues, and accounts for what it leaves out."""

import gzip
import json
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from rejoinder.dialogue import Dialogue, Directed, Message, Persona, ReadOptions, read, source, write
from rejoinder.dialogue.readers.placeholders import mend
from rejoinder.errors import RejoinderError

CHAT = {"messages": [{"role": "user", "content": "tea?"}, {"role": "assistant", "content": "yes, do."}]}
SPC = "user 1 personas,user 2 personas,Best Generated Conversation\n"
ROWS = [["dialogue_id", "speaker", "text"], [1, "Ann", "tea?"], [1, "Bo", "yes, do."]]
TABLE = 'dialogue_id,speaker,text\n1,Ann,tea?\n1,Bo,"yes, do."\n'
SAMPLES = [
    ("messages", json.dumps(CHAT)),
    ("messages", json.dumps([CHAT], indent=1)),
    ("sharegpt", '[{"conversations":[{"from":"human","value":"tea?"},{"from":"gpt","value":"yes, do."}]}]'),
    ("kdconv", '[{"messages":[{"message":"tea?"},{"message":"yes, do."}]}]'),
    ("xpersona", '[{"persona":["i row."],"dialogue":[["tea ?","yes , do ."]]}]'),
    ("spc", SPC + 'I sew.,I row.,"* * User 1: tea? *\n[They sit]\nUser 2: yes, do."'),
    ("personachat", "1 your persona: i row .\n2 tea ?\tyes , do .\t\tno .|yes , do .\n"),
    (
        "personachat-json",
        '{"train":[{"personality":[],"utterances":[{"history":["tea ?"],'
        '"candidates":["no .","yes , do ."]}]}]}',
    ),
    ("dailydialog", "tea ? __eou__ yes , do . __eou__\t3\t2 1\t0 4\n"),
    ("table", TABLE),
    ("table", "Our chats;;\n\nText;SPEAKER;Dialogue ID;Turn\nyes, do.;Bo;1;10\n;;\ntea?;Ann;1;9\n"),
    ("table", "prompt\tresponse\ntea?\tyes, do.\n"),
    ("script", "Ann: tea?\n\n(a pause)\nBo: yes, do.\n"),
]
QUICK = settings(derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "data"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read(path, ReadOptions(**options))

    return load


def said(corpus):
    return [[f"{m.role[0]}:{m.content}" for m in dialogue.messages] for dialogue in corpus.dialogues]


@pytest.mark.parametrize(("name", "text"), SAMPLES)
def test_formats_are_recognised_however_saved(load, name, text):
    for content in (text, gzip.compress(text.encode()), "\ufeff" + text.replace("\n", "\r\n")):
        corpus = load(content)
        assert (corpus.format, said(corpus)) == (name, [["u:tea?", "a:yes, do."]])


@pytest.mark.parametrize(
    "text",
    [
        "来 开 p a r t y 吧\t好 啊 ！",
        '["来 开 party 吧", "好 啊 ！"]',
        '{"train": [["来 开 party 吧", "好 啊 ！"]]}',
    ],
)
def test_lccc_loses_its_spaces(load, text):
    corpus = load(text)
    assert (corpus.format, corpus.language, said(corpus)) == ("lccc", "zh", [["u:来开party吧", "a:好啊！"]])


def test_folder_pairs_files_and_reports_strays(tmp_path):
    files = {
        "a.post": "下 雨 了\n",
        "a.response": "带 伞 吧\n",
        "dialogues_x.txt": "a __eou__ b __eou__\nc __eou__ d __eou__\n",
        "dialogues_emotion_x.txt": "0 4\n1\n",
        "notes.pdf": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    corpus = read(tmp_path)
    assert said(corpus) == [["u:下雨了", "a:带伞吧"], ["u:a", "a:b"], ["u:c", "a:d"]]
    assert [d.messages[1].labels for d in corpus.dialogues[1:]] == [{"emotion": ["happiness"]}, {}]
    assert "notes.pdf" in corpus.summary() and "emotion labels left out" in corpus.summary()


def test_workbook_parquet_and_hub(tmp_path, monkeypatch):
    book = pytest.importorskip("openpyxl").Workbook()
    for row in ROWS:
        book.active.append(row)
    book.save(tmp_path / "a")
    table = pytest.importorskip("pyarrow").Table.from_pylist([CHAT])
    pytest.importorskip("pyarrow.parquet").write_table(table, tmp_path / "b")
    hub = {("me/tea", None, "valid"): [CHAT]}
    fake = SimpleNamespace(load_dataset=lambda name, config, split: hub[name, config, split])
    monkeypatch.setitem(sys.modules, "datasets", fake)
    for path in (tmp_path / "a", tmp_path / "b", "hf:me/tea#valid"):
        assert said(read(path)) == [["u:tea?", "a:yes, do."]]


@pytest.mark.parametrize(
    ("text", "mended"),
    [
        ("Howdy, I'm [name]. I mend nets.", "Howdy. I mend nets."),
        ("My name is (user 1's name), and I mend nets.", "I mend nets."),
        ("Mind the step, User 2!", "Mind the step!"),
        ("(Hauls the net) Heavy today. I sail from [town].", "Heavy today."),
        ("I mend nets (badly) at night.", "I mend nets (badly) at night."),
    ],
)
def test_placeholders(text, mended):
    assert mend(text)[0] == mended


def test_question_goes_with_its_placeholder_answer(load):
    turns = "User 1: Ahoy! Where do you moor?\nUser 2: At [place].\nUser 1: Do you fish?\nUser 2: Daily."
    assert said(load(f'{SPC}I sew.,I row.,"{turns}"')) == [["u:Ahoy! Do you fish?", "a:Daily."]]


def test_personachat_silence_candidates_and_roles(load):
    (dialogue,) = load("1 your persona: i row.\n2 __SILENCE__\thi !\t\tno .|hi !\n").dialogues
    assert dialogue.messages == [Message("assistant", "hi!", candidates=("no.",))]
    assert dialogue.learnt_roles == ("assistant",)


def test_logs_account_for_everything(load):
    parts = [{"type": "text", "text": "Look"}, {"type": "image_url"}]
    log = {"messages": [{"role": "user", "content": parts}, {"role": "tool", "content": "7"}]}
    opening = {"messages": [{"role": "system", "content": "I row. I sew."}]}
    corpus = load("\n".join(["{broken", json.dumps(log), json.dumps(opening)]))
    assert said(corpus) == [["u:Look"], []]
    assert corpus.dialogues[1].persona("assistant").facts == ("I row.", "I sew.")
    assert (corpus.skipped, [entry.places[0].number for entry in corpus.reasons]) == (1, [1, 2, 2])


def test_directed_versions(load):
    def line(directed):
        return json.dumps({"messages": [{"role": "assistant", "content": "No.", "directed": directed}]})

    good = [{"content": "No!", "emotion": ["anger"], "topic": []}], {"content": "No!", "emotion": "anger"}
    bad = ["No!"], [{"content": "No!"}], [{"content": "No!", "emotion": ["anger", "fear"]}]
    corpus = load("\n".join(map(line, good + bad)))
    assert [d.messages[0].directed for d in corpus.dialogues] == [
        (Directed("No!", {"emotion": "anger"}),)
    ] * 2
    assert corpus.skipped == 3
    assert all('"directed"' in entry.reason for entry in corpus.reasons)


def test_speaker_columns_and_encoding(load):
    corpus = load("Ann: a\nBo: b\nCy: c\n\nBo: d\nCy: e\n", speaker="ann")
    assert (said(corpus), corpus.skipped) == ([["a:a", "u:b", "u:c"]], 1)
    content = "谁,话\n甲,早\n乙,好\n".encode("gbk")
    assert said(load(content, encoding="gbk", columns={"text": "话", "speaker": "谁"})) == [["u:早", "a:好"]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("甲：你好".encode("gbk"), "--encoding"),
        ("who,what\nAnn,tea\n", "--column"),
        (TABLE + '2,Ann,"open\n2,Bo,x\n', "row 4"),
        (TABLE + "2,Ann,yes, do\n", "more cells"),
        (gzip.compress(TABLE.encode())[:-9], "damaged"),
        pytest.param("[" * 100_000, "nested", id="nesting"),
    ],
)
def test_errors_name_the_cause(load, content, cause):
    with pytest.raises(RejoinderError, match=cause):
        load(content)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_LINE"])
def test_limits(load, monkeypatch, limit):
    monkeypatch.setattr(source, limit, 100)
    with pytest.raises(RejoinderError, match="over the limit"):
        load(gzip.compress(b"Ann: " + b"a" * 200))


texts = st.text(st.characters(codec="utf-8"), max_size=8)
roles = st.sampled_from(["user", "assistant"])
facts = st.lists(texts, max_size=2).map(tuple)
kinds = texts | st.sampled_from(["emotion", "role", "text", "labels", "weight", "directed"])
labels = st.dictionaries(kinds, st.lists(texts, max_size=2), max_size=2)
words = texts.filter(str.strip)
versions = st.lists(st.builds(Directed, words, st.fixed_dictionaries({"topic": words})), max_size=2)
messages = st.builds(
    Message,
    roles,
    words,
    st.none() | texts,
    labels,
    facts,
    learnt=st.booleans(),
    directed=versions.map(tuple),
)
dialogues = st.builds(
    Dialogue, st.lists(messages, min_size=1, max_size=3), st.dictionaries(roles, st.builds(Persona, facts))
)


@settings(QUICK, max_examples=60)
@given(st.lists(dialogues, min_size=1, max_size=3), st.sampled_from(["a.jsonl", "a.jsonl.gz"]))
def test_round_trip(tmp_path, written, name):
    write(written, tmp_path / name)
    corpus = read(tmp_path / name)
    assert (corpus.dialogues, corpus.reasons) == (written, [])


splices = st.sampled_from([b"", b"null", *(bytes([byte]) for byte in b'"[]{},:\n\t 1\xff\0')])


@settings(QUICK, max_examples=400)
@given(
    st.sampled_from(SAMPLES), st.lists(st.tuples(st.integers(0, 200), st.integers(0, 9), splices), max_size=3)
)
def test_mutated_files_give_a_result_or_a_message(load, sample, edits):
    content = bytearray(sample[1].encode())
    for position, length, splice in edits:
        start = position % (len(content) + 1)
        content[start : start + length] = splice
    try:
        corpus = load(bytes(content))
    except RejoinderError:
        return
    assert all(message.content.strip() for dialogue in corpus.dialogues for message in dialogue.messages)

import hashlib
import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import threading
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil
import pytest

from rclib.ingest import parsers
from rclib.ingest.parsers import (
    Span,
    choose_parser,
    interface,
    parallel_map,
    with_spacy,
    with_stanza,
)
from rclib.ingest.sources import transfer
from rclib.util import machine, storage
from rclib.util.errors import RclibError
from tests.ingest.cloze.newsroom import TOKENISED, ListTagger

MET = ["I", "met", "John", "Smith", "in", "Houston", "."]
AWKWARD = [["It", "rained", ".", "We", "did", "n't", "go", "."], ["don't"], ["cats", "and"] * 60]


@pytest.fixture(autouse=True)
def no_stanza_models(tmp_path, monkeypatch):
    for name in ("STANZA_RESOURCES_DIR", "STANZA_RESOURCES_VERSION", "STANZA_MODEL_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.fixture(
    scope="module",
    params=["spacy", pytest.param("stanza", marks=[pytest.mark.realdata, pytest.mark.slow])],
)
def parser(request):
    if request.param == "stanza":
        return choose_parser("stanza", str(request.getfixturevalue("tiny_stanza")), "cpu")
    pytest.importorskip("en_core_web_sm")
    return choose_parser("spacy")


def test_a_parse(parser):
    (words,) = parser.parse([MET])
    assert words[1] == ("meet", "VERB", -1, "root")
    assert (words[0].head, words[0].relation) == (1, "nsubj")


def test_each_sentence_is_one_tree_whatever_its_batch(parser):
    trees = parser.parse(AWKWARD)
    assert [len(tree) for tree in trees] == [len(tokens) for tokens in AWKWARD]
    assert trees[:2] == [parser.parse([tokens])[0] for tokens in AWKWARD[:2]]
    for tree in trees:
        reached = {-1}
        for _ in tree:
            reached |= {i for i, word in enumerate(tree) if word.head in reached}
        assert len(reached) == len(tree) + 1
        assert sum(word.head == -1 for word in tree) == 1


def test_numpys_blas_gives_spacys_own_parses(monkeypatch):
    pytest.importorskip("en_core_web_sm")
    sentences = [MET, *AWKWARD[:2], TOKENISED.split()]
    quick = choose_parser("spacy").parse(sentences)
    monkeypatch.setattr(with_spacy, "_use_numpys_blas", lambda nlp: None)
    assert choose_parser("spacy").parse(sentences) == quick


def test_entities(parser):
    short, empty, long = parser.entities([MET, [], ["and"] * interface.LONGEST_SENTENCE + MET])
    assert Span(2, 4, "PERSON") in short
    assert empty == []
    assert Span(202, 204, "PERSON") in long


def test_a_pickle_leaves_the_model_behind(parser):
    found = parser.entities([MET])
    assert len(pickle.dumps(parser)) < 2000
    assert pickle.loads(pickle.dumps(parser)).entities([MET]) == found


def test_identity_follows_the_model_and_not_its_place(parser, tmp_path):
    copy = shutil.copytree(parser.folder, tmp_path / "copy")
    assert choose_parser("auto", str(copy)).identity == parser.identity
    (copy / ("ner/model" if parser.name == "spacy" else "en/ner/tiny.pt")).write_bytes(b"retrained")
    assert choose_parser(parser.name, str(copy)).identity != parser.identity


def test_choosing_imports_no_library():
    code = (
        "import sys; from rclib.ingest.parsers import choose_parser;"
        "choose_parser('auto'); choose_parser('stanza');"
        "assert not {'spacy', 'stanza', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_choices(monkeypatch, tmp_path):
    monkeypatch.setattr(parsers, "SPACY_MODEL", "not_installed")
    assert choose_parser("none") is None
    assert choose_parser("auto") is None
    with pytest.raises(RclibError, match="Did you mean 'spacy'"):
        choose_parser("spacey")
    with pytest.raises(RclibError, match="'not_installed' is not installed"):
        choose_parser("spacy")
    with pytest.raises(RclibError, match="holds no English Stanza models"):
        choose_parser("stanza", str(tmp_path))


def test_offline_stanza_says_what_to_do():
    with pytest.raises(RclibError, match=r"RCLIB_OFFLINE.*rclib-data.stanza.*-p parser spacy"):
        choose_parser("stanza").parse([MET])


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A loopback server with an index of stand-in model files, which are empty."""
    site = tmp_path / "site"
    site.mkdir()
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=site)
    ) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        kinds, empty = (*with_stanza.STANZA_SYNTAX, "ner"), "d41d8cd98f00b204e9800998ecf8427e"
        english = {kind: {"a": {"md5": empty}} for kind in (*kinds, "pretrain")}
        for kind in english:
            (site / kind).mkdir()
            (site / kind / "a.pt").touch()
        english["pos"]["a"]["dependencies"] = [{"model": "pretrain", "package": "a"}]
        english["packages"] = {"default": dict.fromkeys(kinds, "a")}
        index = json.dumps({"url": address + "/{filename}", "en": english})
        (site / f"resources_{with_stanza._release()}.json").write_text(index)
        use_server(monkeypatch, address)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield site
        server.shutdown()


def use_server(monkeypatch, address):
    monkeypatch.setenv("STANZA_RESOURCES_URL", address)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("RCLIB_OFFLINE", "0")


def test_stanza_models_download_once(mirror, monkeypatch):
    monkeypatch.setattr(parsers, "SPACY_MODEL", "not_installed")
    assert choose_parser("auto") is None
    identity = choose_parser("stanza").identity
    assert (machine.data_dir() / "stanza" / with_stanza._release() / "en/pretrain/a.pt").exists()
    shutil.rmtree(mirror)
    assert choose_parser("auto").identity == identity


def test_stanzas_own_variables_say_where_its_models_are(mirror, monkeypatch):
    (mirror / f"resources_{with_stanza._release()}.json").rename(mirror / "resources_9.9.json")
    (mirror / "v9.9/en").mkdir(parents=True)
    for kind in (*with_stanza.STANZA_SYNTAX, "ner", "pretrain"):
        (mirror / kind).rename(mirror / "v9.9/en" / kind)
    monkeypatch.setenv("STANZA_RESOURCES_VERSION", "9.9")
    monkeypatch.setenv(
        "STANZA_MODEL_URL",
        os.environ["STANZA_RESOURCES_URL"] + "/v{resources_version}/{lang}/{filename}",
    )
    assert (choose_parser("stanza").folder / "en/ner/a.pt").exists()


def test_the_hubs_address_gives_way_to_hf_endpoint(mirror, monkeypatch):
    file = mirror / f"resources_{with_stanza._release()}.json"
    index = json.loads(file.read_text()) | {"url": transfer.HUB + "/{filename}"}
    file.write_text(json.dumps(index))
    monkeypatch.setenv("HF_ENDPOINT", os.environ["STANZA_RESOURCES_URL"] + "/")
    assert transfer.address(index["url"]).startswith("http://127.0.0.1:")  # before any request
    assert (choose_parser("stanza").folder / "en/ner/a.pt").exists()


def copy_models(mirror, folder):
    """A folder as `stanza.download` leaves it."""
    shutil.copytree(mirror, folder / "en")
    shutil.copy(mirror / f"resources_{with_stanza._release()}.json", folder / "resources.json")
    return folder


def test_the_users_models_serve_if_they_are_of_this_release(mirror):
    own = copy_models(mirror, Path.home() / "stanza_resources")
    assert with_stanza.stanza_folder() is None  # nothing says yet which release they are of
    assert choose_parser("stanza").folder == own
    assert not list(machine.data_dir().rglob("*.pt"))
    shutil.rmtree(mirror)
    assert choose_parser("stanza").folder == own


def test_the_users_models_of_another_release_are_left_alone(mirror):
    own = copy_models(mirror, Path.home() / "stanza_resources")
    index = json.loads((own / "resources.json").read_text())
    index["en"]["depparse"]["a"]["md5"] = hashlib.md5(b"older").hexdigest()
    (own / "resources.json").write_text(json.dumps(index))
    (own / "en/depparse/a.pt").write_bytes(b"older")
    before = storage.stamp(own)
    assert choose_parser("stanza").folder.is_relative_to(machine.data_dir())
    assert storage.stamp(own) == before


@pytest.mark.parametrize("fault", ["another package", "another release"])
def test_a_folder_must_hold_the_models_that_its_index_names(mirror, fault):
    placed = copy_models(mirror, machine.data_dir() / "stanza")
    assert with_stanza.stanza_folder() == placed
    model = placed / "en/depparse/a.pt"
    if fault == "another package":
        model.rename(model.with_name("clinical.pt"))
    else:
        model.write_bytes(b"older")
    assert with_stanza.stanza_folder() is None


def test_an_upgrade_of_stanza_does_not_use_the_earlier_download(mirror, monkeypatch):
    assert choose_parser("stanza").folder == with_stanza.stanza_folder()
    monkeypatch.setenv("STANZA_RESOURCES_VERSION", "9.9")
    assert with_stanza.stanza_folder() is None


def test_models_that_stanza_cannot_load_get_one_line(mirror):
    with pytest.raises(RclibError, match=r"^Stanza cannot load .*new FOLDER.*$") as error:
        choose_parser("stanza").parse([MET])
    assert "delete" not in str(error.value).lower()


def test_a_bad_download_is_not_kept(mirror):
    (mirror / "ner/a.pt").write_text("<html>Quota exceeded</html>")
    with pytest.raises(RclibError, match=r"(?s)download failed.*-p parser spacy"):
        choose_parser("stanza").parse([MET])
    assert with_stanza.stanza_folder() is None


def test_a_silent_server_is_given_up(monkeypatch):
    monkeypatch.setattr(transfer, "TIMEOUT", (0.2, 0.2))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        use_server(monkeypatch, f"http://127.0.0.1:{silent.getsockname()[1]}")
        with pytest.raises(RclibError, match="timed out"):
            choose_parser("stanza").parse([MET])


def test_workers_give_results_in_order_and_keep_their_parser(monkeypatch):
    def work(parser, n):
        parser.calls += 1
        return n, os.getpid(), os.environ["MKL_NUM_THREADS"], parser.calls

    monkeypatch.setattr(machine, "cores", lambda: 2)
    monkeypatch.setenv("MKL_NUM_THREADS", "2")
    numbers, pids, threads, calls = zip(
        *parallel_map(work, ListTagger(), iter(range(20))), strict=True
    )
    assert numbers == tuple(range(20))
    assert os.getpid() not in pids
    assert set(threads) == {"1"}
    assert max(calls) >= 10


def test_a_workers_error_reaches_the_caller(monkeypatch):
    def refuse(parser, job):
        raise RclibError("No such model.")

    monkeypatch.setattr(machine, "cores", lambda: 2)
    with pytest.raises(RclibError, match="No such model"):
        list(parallel_map(refuse, ListTagger(), [1, 2]))


@pytest.mark.parametrize(
    ("cores", "jobs", "gpu"), [(1, 3, False), (2, 1, False), (2, 0, False), (2, 3, True)]
)
def test_work_stays_in_this_process(monkeypatch, cores, jobs, gpu):
    monkeypatch.setattr(machine, "cores", lambda: cores)
    monkeypatch.setattr(ListTagger, "on_gpu", gpu)
    assert (
        list(parallel_map(lambda parser, job: os.getpid(), ListTagger(), range(jobs)))
        == [os.getpid()] * jobs
    )


UNGUARDED = """
import os, sys
sys.path.insert(0, sys.argv[1])
from rclib.util import machine
from rclib.ingest.parsers import parallel_map
from tests.ingest.cloze.newsroom import ListTagger
machine.cores = lambda: 2
for pid in parallel_map(lambda parser, job: os.getpid(), ListTagger(), range(10)):
    print(pid, flush=True)
    input()
"""


def test_workers_of_an_unguarded_script_die_with_it(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED)
    command = [sys.executable, tmp_path / "script.py", Path(__file__).parents[2]]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        worker = psutil.Process(int(process.stdout.readline()))
        assert worker.ppid() == process.pid
        process.kill()
    deadline = time.monotonic() + 20
    try:
        while worker.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass

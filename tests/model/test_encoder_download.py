"""Downloads from a loopback imitation of the Hugging Face Hub."""

import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

from newscat.exceptions import NewscatError
from newscat.model import embedding
from newscat.model.embedding import DEFAULT_ENCODER, EmbeddingWeights

huggingface_hub = pytest.importorskip("huggingface_hub")
NAME, OLD_COMMIT, NEW_COMMIT = "some/encoder", "a" * 40, "b" * 40


class Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        revision, _, name = self.path.partition("/resolve/")[2].partition("/")
        commit = NEW_COMMIT if revision == "main" else revision
        self.server.paths.append(self.path)
        content, status = f"{name} at {commit}".encode(), self.server.statuses.get(name, 200)
        self.send_response(status)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        if status == 404:
            self.send_header("X-Error-Code", "EntryNotFound")
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.statuses, endpoint = [], {}, f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", endpoint)
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        # No request may leave this machine.
        assert huggingface_hub.hf_hub_url(NAME, "file").startswith(endpoint)
        download = partial(huggingface_hub.hf_hub_download, token=False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr("time.sleep", lambda _: None)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_revision_gives_its_own_files_after_the_main_branch_moved(hub):
    for revision, commit in ((None, NEW_COMMIT), (OLD_COMMIT, OLD_COMMIT)):
        directory = embedding._fetch_from_hub(NAME, revision, download=True)
        assert (directory / "onnx/model.onnx").read_text() == f"onnx/model.onnx at {commit}"
    hub.paths.clear()
    assert embedding._fetch_from_hub(NAME, OLD_COMMIT, download=False).name == OLD_COMMIT
    assert not hub.paths


def test_only_a_missing_graph_is_looked_for_under_its_other_name(hub):
    hub.statuses = {"onnx/model.onnx": 503, "model.onnx": 404}
    with pytest.raises(NewscatError, match="503 Service Unavailable"):
        embedding._fetch_from_hub(NAME, None, download=True)
    hub.statuses = {"onnx/model.onnx": 404}
    assert (embedding._fetch_from_hub(NAME, None, download=True) / "model.onnx").is_file()


def test_a_model_file_cannot_have_another_commit_downloaded(hub):
    pytest.importorskip("onnxruntime")
    weights = EmbeddingWeights(DEFAULT_ENCODER, "0", np.zeros((1, 1)), np.zeros((1, 1)), OLD_COMMIT)
    with pytest.raises(NewscatError, match=f"hf download {DEFAULT_ENCODER} .* --revision {OLD_COMMIT}"):
        weights.load_encoder()
    assert not hub.paths
    with pytest.raises(ValueError, match="not a commit hash"):
        replace(weights, revision="../main")

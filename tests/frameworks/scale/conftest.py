"""Dumps with large values, and an S3 server on the loopback address that sees every request."""

import logging
import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.corpus.archive import PROJECT

KEY, SECRET = "dummy-key", "dummy/secret+value"


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """The folder that holds large_v1 and large_v2, as TensorFlow writes them."""
    out = tmp_path_factory.mktemp("large")
    command = [sys.executable, "-m", "tests.frameworks.programs", out, "large_v1", "large_v2"]
    subprocess.run(command, cwd=PROJECT, check=True, timeout=600)
    for path in out.glob("large_v2/dump/*.execution"):
        path.write_bytes(b"")  # moto copies a whole file for each range, and this is the largest.
    return out


class Bucket:
    """A WSGI application in front of moto's. It can refuse, and it notes what it serves."""

    def __init__(self, application):
        self._application, self._lock, self._serving = application, threading.Lock(), 0
        self.client = None
        self.reset()

    def reset(self):
        self.served = SimpleNamespace(bytes=0, most_at_once=0, keys=set())
        self.refusals = {}  # A status, by a part of the path.
        self.latency = 0

    def __call__(self, request, respond):
        for part, status in self.refusals.items():
            if part in request["PATH_INFO"]:
                code = status.partition(" ")[2]
                respond(status, [("Content-Type", "application/xml")])
                return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]
        with self._lock:
            self._serving += 1
            self.served.most_at_once = max(self.served.most_at_once, self._serving)
        time.sleep(self.latency)
        with self._lock:  # moto's objects are not safe for threads.
            body = b"".join(self._application(request, respond))
            self._serving -= 1
            self.served.keys.add(request["HTTP_AUTHORIZATION"].split("=")[1].partition("/")[0])
            if request["REQUEST_METHOD"] == "GET" and "list-type" not in request["QUERY_STRING"]:
                self.served.bytes += len(body)
        return [body]

    def upload(self, folder):
        """Its URL, which ends in the folder's whole path."""

        def put(path):
            self.client.put_object(Bucket="dumps", Key=str(path)[1:], Body=path.read_bytes())

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(put, [path for path in folder.rglob("*") if path.is_file()]))
        self.reset()
        return f"s3://dumps{folder}"


@pytest.fixture(scope="session")
def s3_server():
    """Only this server can be reached: every other source of endpoints and logins is shut off."""
    import boto3
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    bucket = Bucket(create_backend_app("s3"))
    server = make_server("127.0.0.1", 0, bucket, threaded=True)
    endpoint = f"http://127.0.0.1:{server.port}"
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {
        **dict.fromkeys(("AWS_ENDPOINT_URL", "FSSPEC_S3_ENDPOINT_URL"), endpoint),
        **dict.fromkeys(("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"), os.devnull),
        "BOTO_CONFIG": os.devnull,
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "FSSPEC_")) or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        monkeypatch.setattr("fsspec.config.conf", {"s3": {"endpoint_url": endpoint}})
        login = {"aws_access_key_id": KEY, "aws_secret_access_key": SECRET}
        bucket.client = boto3.client("s3", endpoint_url=endpoint, **login)
        bucket.client.create_bucket(Bucket="dumps")
        yield bucket
    server.shutdown()


@pytest.fixture
def s3(s3_server):
    s3_server.reset()
    return s3_server

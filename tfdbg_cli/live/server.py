"""The gRPC service `tensorflow.EventListener`, on grpcio's generic handlers."""

from __future__ import annotations

import contextlib
import os
import socket
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NoReturn

from tfdbg_cli.live.job import LiveJob
from tfdbg_cli.live.stream import Stream
from tfdbg_cli.live.writer import DumpWriter
from tfdbg_cli.model.errors import DamageError, UserError, missing_extra
from tfdbg_cli.readers.tensorflow.schema import parse
from tfdbg_cli.readers.v1 import sidecars

if TYPE_CHECKING:
    import grpc

SERVICE = "tensorflow.EventListener"
LARGEST_MESSAGE = 64 << 20  # TensorFlow cuts values and graphs at 4 MB, but not tracebacks.
MOST_CALLS = 64
GRACE_SECONDS = 10  # How long a job is given to finish what it is doing.

_QUIET_SECONDS = 1
_OPTIONS = {
    "grpc.max_receive_message_length": LARGEST_MESSAGE,
    "grpc.so_reuseport": 0,  # Or a second server would silently take some of the runs.
}


class Server:
    """Takes its port at once, so that no dump is touched unless the port is to be had."""

    def __init__(self, host: str, port: int) -> None:
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # Its log would land on top of the UI.
        try:
            import grpc
        except ImportError as error:
            raise UserError(missing_extra("listen", "grpc")) from error

        self.host = _checked_address(host, port)
        self._threads = ThreadPoolExecutor(MOST_CALLS)
        self._server = grpc.server(
            self._threads, options=list(_OPTIONS.items()), maximum_concurrent_rpcs=MOST_CALLS
        )
        try:
            self.port = self._server.add_insecure_port(_target(self.host, port))
        except RuntimeError as error:
            raise UserError(f"cannot listen on {_target(host, port)}") from error
        is_everywhere = self.host in ("0.0.0.0", "::")
        self.url = f"grpc://{_target(socket.gethostname() if is_everywhere else host, self.port)}"

    @contextlib.contextmanager
    def serving(self, job: LiveJob) -> Iterator[None]:
        """However this is left, a paused job runs on and the dump is closed."""
        self._server.add_generic_rpc_handlers([_Service(job).handler()])
        self._server.start()
        try:
            yield
        finally:
            try:
                was_paused = bool(job.pauses)
                job.release()
                if was_paused:
                    _outlast_short_job(job.writer)
                self._server.stop(GRACE_SECONDS).wait()
            finally:
                self._server.stop(0).wait()
                self._threads.shutdown()
                job.writer.close()


class _Service:
    def __init__(self, job: LiveJob) -> None:
        self._job, self._writer = job, job.writer

    def handler(self) -> grpc.GenericRpcHandler:
        import grpc

        return grpc.method_handlers_generic_handler(
            SERVICE,
            {
                "SendEvents": grpc.stream_stream_rpc_method_handler(self._send_events),
                "SendTracebacks": grpc.unary_unary_rpc_method_handler(self._send_tracebacks),
                "SendSourceFiles": grpc.unary_unary_rpc_method_handler(self._send_source_files),
            },
        )

    def _send_events(
        self, events: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        stream = Stream(self._job, context.is_active)
        mishap = f"the connection broke, or a message was over {LARGEST_MESSAGE:,} bytes"
        try:
            for event in events:
                if (reply := stream.receive(event)) is not None:
                    yield reply
            # A stream that was dropped can look like one that was closed, until it is written to.
            yield stream.farewell()
            mishap = ""
        except DamageError as error:
            mishap = f"a message was refused: {error}"
            _refuse(context, error)
        finally:
            if mishap:
                self._writer.lose(f"step {stream.run.step} was cut short, since {mishap}")
            stream.close()

    def _send_tracebacks(self, data: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            if parse("Tracebacks", data).ops.entries:
                self._writer.add_sidecar(sidecars.STACKS, data)
        except DamageError as error:
            _refuse(context, error)
        return b""

    def _send_source_files(self, data: bytes, context: grpc.ServicerContext) -> bytes:
        try:
            for file in parse("SentFiles", data).files:
                self._writer.add_source(parse("SentFile", file).path, file)
        except DamageError as error:
            _refuse(context, error)
        return b""


def _refuse(context: grpc.ServicerContext, error: DamageError) -> NoReturn:
    import grpc

    context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))


def _outlast_short_job(writer: DumpWriter) -> None:
    """Each Session.run waits for a server, so a job that is nearly done is seen to its end."""
    deadline, steps = time.monotonic() + GRACE_SECONDS, -1
    while steps != writer.steps and time.monotonic() < deadline:
        steps = writer.steps
        time.sleep(_QUIET_SECONDS)


def _checked_address(host: str, port: int) -> str:
    """The host as a number. grpcio does not say why it cannot bind, so a plain socket is tried."""
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as trial:
            trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            trial.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "not a host name")
        raise UserError(f"cannot listen on {_target(host, port)}: {cause}") from error
    return str(address[0])


def _target(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"

"""Files behind a URL, through fsspec. Nothing else knows the login that a URL came with."""

from __future__ import annotations

import errno
import logging
import os
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any
from urllib.parse import unquote

from tfdbg_cli.model.errors import UserError, missing_extra
from tfdbg_cli.model.urls import normalized, split_credentials

_S3, _GCS = ("s3", "s3a"), ("gs", "gcs")
_CONNECTIONS = 64
_LONGEST_REASON = 200

_logins: dict[str, str] = {}  # By server.
_connecting, _taking_turns = threading.Lock(), threading.Lock()


def admit(url: str) -> str:
    shown, login, query = split_credentials(url)
    scheme, _, path = shown.partition("://")
    if scheme == "file":
        return path
    if scheme in ("http", "https"):
        raise UserError(
            f"cannot open {shown}: a web server may neither list files nor serve parts of them; "
            "give the storage's own URL, such as s3://BUCKET/PATH or gs://BUCKET/PATH"
        )
    if query or "::" in path:
        raise UserError(f"cannot open {shown}: give a plain URL, with no ? or :: part")
    shown = normalized(shown)
    if login:
        _logins[_server(shown)] = login
    return shown


def fetch(url: str, offset: int, length: int) -> bytes:
    """Up to `length` bytes, in one request."""
    if not length:
        return b""
    with requesting(url) as (filesystem, key):
        try:
            return bytes(filesystem.cat_file(key, start=offset, end=offset + length))
        except (FileNotFoundError, PermissionError):
            raise
        except Exception:
            if offset >= filesystem.size(key):  # Servers refuse such a range, each in its own way.
                return b""
            raise


@contextmanager
def requesting(url: str) -> Iterator[tuple[Any, str]]:
    """A filesystem, and its own name for the URL. What is not there raises FileNotFoundError.

    Any other failure is a UserError and never damage: it may pass, so no index may record it.
    """
    server = _server(url)
    login = _logins.get(server, "")
    try:
        with _connecting:
            filesystem = _filesystem(server, login)
        with nullcontext() if filesystem.async_impl else _taking_turns:
            yield filesystem, filesystem._strip_protocol(normalized(url))
    except FileNotFoundError:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
    except Exception as error:  # Each filesystem lets out those of its own client library.
        raise UserError(f"cannot open {url}: {_explain(error, url, login)}") from None


def _server(url: str) -> str:
    return "/".join(url.split("/", 3)[:3])


@cache
def _filesystem(server: str, login: str) -> Any:
    import fsspec

    scheme, _, host = server.partition("://")
    logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # It logs what it then raises.
    options: dict[str, Any] = {"use_listings_cache": False, "skip_instance_cache": True}
    if scheme in _S3:
        own = fsspec.config.conf.get(scheme, {}).get("config_kwargs", {})
        options["config_kwargs"] = {"max_pool_connections": _CONNECTIONS, **own}
        if login:
            key, _, secret = login.partition(":")
            options |= {"key": unquote(key), "secret": unquote(secret)}
    elif login:
        server = f"{scheme}://{login}@{host}"
    return fsspec.url_to_fs(server, **options)[0]


def _explain(error: Exception, url: str, login: str) -> str:
    scheme = url.partition("://")[0]
    reason = " ".join(str(getattr(error, "strerror", None) or error).split()).rstrip(".")
    for secret in filter(None, (*login.split(":", 1), *unquote(login).split(":", 1))):
        reason = reason.replace(secret, "...")
    reason = reason[:_LONGEST_REASON] or type(error).__name__
    if isinstance(error, ImportError) and (
        scheme in _S3 + _GCS or (error.name or "").startswith("fsspec")
    ):
        return missing_extra("reading a URL", "remote")
    is_denied = isinstance(error, PermissionError) or any(
        sign in f"{type(error).__name__} {reason}".lower()
        for sign in ("credential", "forbidden", "anonymous caller")
    )
    if not is_denied:
        return reason
    if scheme in _S3:
        check = f"aws s3 ls {shlex.quote(url)}"
        return f"access was denied ({reason}); sign in with `aws configure`, and try `{check}`"
    remedy = "; sign in with `gcloud auth application-default login`" if scheme in _GCS else ""
    return f"access was denied ({reason}){remedy}"

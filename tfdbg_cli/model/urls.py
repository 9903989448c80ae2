"""A path may be a URL. Of `os.path`, only joining and splitting leave one whole."""

from __future__ import annotations

import os
import re

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]{1,30}://"
# A secret key may hold slashes, so only S3, which has no ports, is sure of what a colon means. In
# Azure's container@account, nothing is secret.
_WITH_PASSWORD = r"(?:(?<=s3://)[^\s/:@]*:|[^\s/:@]*:(?!\d+/))\S*?"
_NAME_ALONE = r"(?<!abfs://)(?<!abfss://)(?<!az://)[^\s/]*"
_LOGIN = rf"(?:{_WITH_PASSWORD}|{_NAME_ALONE})@(?![^\s/]*@)"


def is_url(path: str) -> bool:
    return "://" in path and re.match(_SCHEME, path) is not None


def absolute(path: str) -> str:
    return path if is_url(path) else os.path.abspath(path)


def normalized(path: str) -> str:
    if not is_url(path):
        return os.path.normpath(path)
    import posixpath

    scheme, _, rest = path.partition("://")
    return f"{scheme}://{rest and posixpath.normpath(rest)}"


def split_credentials(url: str) -> tuple[str, str, str]:
    """The URL as it may be shown, its `user:password`, and its query, which may be a signature."""
    match = re.fullmatch(rf"(?s)({_SCHEME})({_LOGIN})?([^?]*)\??(.*)", url)
    assert match, "it is a URL"
    return match[1] + match[3], (match[2] or "").removesuffix("@"), match[4]


def without_credentials(text: str) -> str:
    """Any text, with every URL in it as it may be shown."""
    if "://" not in text:
        return text
    return re.sub(rf"{_SCHEME}[^\s'\"]*", lambda url: split_credentials(url[0])[0], text)

"""Strategies that spoil a sound file: by its bytes, or by its values."""

import json
import tomllib
from copy import deepcopy

import tomlkit
from hypothesis import strategies as st

_PIECES = [
    *(bytes([it]) for it in b"\0\n\r\t \"'\\,;:=#<>&[]{}()@+-./%$\xff\xe9"),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\\ud800", b"\\x", b"\\777", "²٣\u2028".encode(), b"1e999", b"NaN", b"-1", b"../"),
    *(b"9" * 30, b"9" * 5000, b"[" * 3000, b'{"a":' * 3000, b"<a>" * 3000, b"(" * 3000, b" " * 30_000, b"a" * 30_000),
]
_ODD = [None, True, 0, -1, 10**30, 10**400, 0.5, float("inf"), float("nan"), "", "x", "\0", "\ud800", "~x/..", "\n"]
_ODD += [[], [None], [[]], [{}], ["x"], [1], {}, {"x": 1}, {"type": []}, {"": {}}]


@st.composite
def by_bytes(draw, sample):
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(sample)))
        end = start + draw(st.sampled_from([0, 0, 1, 4, 30, len(sample)]))
        piece = draw(st.sampled_from([b"", sample[start:end] * 2, (sample[start:end] * 3000)[:60_000], *_PIECES]))
        sample = sample[:start] + piece + sample[end:]
    return sample


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


@st.composite
def by_values(draw, sample, odd=_ODD):
    sample = deepcopy(sample)
    for _ in range(draw(st.integers(1, 2))):
        if places := list(_places(sample)):
            holder, key = places[draw(st.integers(0, len(places) - 1))]
            if (at := draw(st.integers(0, len(odd)))) < len(odd):
                holder[key] = deepcopy(odd[at])
            else:
                del holder[key]
    return sample


def of_json(sample, write=lambda value: json.dumps(value).encode()):
    return by_values(sample).map(write) | by_bytes(write(sample))


def of_json_lines(rows):
    return of_json(rows, lambda value: "".join(f"{json.dumps(it)}\n" for it in value).encode())


def of_toml(text):
    odd = [it for it in _ODD if it not in (None, [None], "\ud800")]
    return by_values(tomllib.loads(text), odd).map(lambda it: tomlkit.dumps(it).encode()) | by_bytes(text.encode())

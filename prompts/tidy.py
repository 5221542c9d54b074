"""Keeps, of a pull request's text, what describes the problem."""

import re
from collections.abc import Callable, Iterator

_HEADING = re.compile(r"(#{1,6}) +(.*)|\*\*([^*]+)\*\*:?\s*$")
_NOT_THE_PROBLEM = re.compile(
    r"(?i)\W*((the |proposed |suggested |possible )?(solution|fix|approach|implementation( details| notes)?|root cause)"
    r"|how( (it works|(it )?was (it |this )?(tested|fixed|done)|has this been tested|to test))?"
    r"|test(s|ing| plan)|check ?list|screenshots?|type of change)\W*"
)
_CHORE = re.compile(
    r"(?i)[-* ]*(add|fix|update|move|put|refine|skip|address|apply|run)\w* "
    r"(an? |the |some |more |unit |regression |and |stress |regular )*"
    r"(tests?|test cases?|docs|documentation|change ?log|changes (in|to) correct|typos?|lint\w*|ruff|mypy|review)"
    r"(\W*$| (E\d+|entry|section|comments?|feedback|for|on|and)\b.{0,70}$)"
)
_DANGLING = re.compile(
    r"(?i)\b(squashed|backport\w*|cherry.picked|reverted|introduced|supersed\w*) (in|from|by)?"
    r"\s*(and|by|for|[,.:]|$)|^Reverts:"
)


def _blocks(text: str) -> Iterator[str]:
    """Paragraphs, where fenced code is one and a heading starts one."""
    for at, part in enumerate(re.split(r"(?ms)(^```.*?^```[ \t]*$)", text)):
        blocks = [part] if at % 2 else re.split(r"\n\s*\n|\n(?=#{1,6} )", part)
        yield from (block.strip("\n") for block in blocks if block.strip())


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())


def _less_leaks(block: str, leaks: Callable[[str], bool]) -> str:
    if not leaks(block):
        return block
    sentences = [] if block.startswith("```") else re.split(r"(?<=[.!?])\s+|\n(?=\s*[-*] )", block)
    return "\n".join(sentence for sentence in sentences if not leaks(sentence))


def tidy(title: str, text: str, leaks: Callable[[str], bool]) -> str:
    """The text less chores, repeats, sections on how it was solved, and sentences that give the solution away."""
    kept: list[str] = []
    said = f" {' '.join(_words(title))} "
    skipped_level = 0
    for block in _blocks(text):
        if heading := _HEADING.match(block.partition("\n")[0]):
            level = len(heading[1] or "#######")
            if not skipped_level or level <= skipped_level:
                skipped_level = level if _NOT_THE_PROBLEM.fullmatch(heading[2] or heading[3] or "") else 0
        if skipped_level:
            continue
        if not block.startswith("```"):
            lines = (line for line in block.split("\n") if not _CHORE.match(line) and not _DANGLING.search(line))
            block = re.sub(r"(?m)^#{1,2} ", "### ", "\n".join(lines))
        words = f" {' '.join(_words(block))} "
        repeat = words in said or (set(words.split()) <= set(_words(title)) and not block.startswith("```"))
        if words.strip() and not repeat and (block := _less_leaks(block, leaks)):
            kept.append(block)
            said += f"|{words}"
    return "\n\n".join(kept)

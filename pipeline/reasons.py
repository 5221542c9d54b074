"""Every reason for which a pull request is dropped, in the order of the funnel."""

REASONS = {
    "bot": "written by a bot",
    "sync": "a release, or a merge of one line of work into another",
    "revert": "undoes an earlier change",
    "ai-authored": "written by a coding agent",
    "generated": "changes only generated code",
    "no-source": "changes no source code",
    "no-tests": "adds or changes no assertion",
    "too-large": "changes too much source",
    "not-self-contained": "spans many modules, or another repository",
    "duplicate": "the same change as an earlier one",
    "unreachable": "its commits are not in the line being mined",
    "unsplittable": "its tests can't be parted from its solution",
    "vacuous": "its tests pass without its solution",
    "flaky": "its tests give different results on the same code",
    "broken": "its tests fail with its own solution",
}

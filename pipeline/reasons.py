"""Every reason for which a pull request is dropped, in the order of the funnel."""

REASONS = {
    "bot": "written by a bot",
    "sync": "a release, or a merge of one line of work into another",
    "revert": "undoes an earlier change",
    "no-source": "changes no source code",
    "no-tests": "adds or changes no test",
    "too-large": "changes too much source",
    "duplicate": "the same change as an earlier one",
    "unreachable": "its base is not in the clone",
    "unsplittable": "its tests can't be parted from its solution",
    "vacuous": "its tests pass without its solution",
    "flaky": "its tests give different results on the same code",
    "broken": "its tests fail with its own solution",
}

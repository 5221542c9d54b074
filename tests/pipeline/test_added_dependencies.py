import pytest

from mine_prs.pipeline.added_dependencies import dependency_constraints
from mine_prs.pipeline.git import Repo
from mine_prs.pipeline.records import Task

POM = "<dependency><groupId>org.x</groupId><artifactId>{}</artifactId><version>2</version></dependency>"


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("pyproject.toml", '[project]\ndependencies = ["kept"]', '[project]\ndependencies = ["kept>1", "added[x]>=2"]'),
        ("setup.py", "setup(install_requires=['kept'])", "setup(install_requires=['kept', 'added'])"),
        ("setup.cfg", "install_requires =\n  kept\n", "install_requires =\n  kept\n  added\n"),
        ("requirements.txt", "kept\n", "kept==2\n# a note\nadded==1  # why\n"),
        ("Cargo.toml", '[dependencies]\nkept = "1"', '[dependencies]\nkept = "2"\nadded = { version = "1" }'),
        ("package.json", '{"dependencies": {"kept": "1"}}', '{"dependencies": {"kept": "1", "added": "^2"}}'),
        ("go.mod", "require a.org/kept v1.0.0\n", "require (\na.org/added v1.2.0\na.org/kept v1.0.0 // indirect\n)\n"),
        ("pom.xml", POM.format("kept"), POM.format("kept") + POM.format("added")),
        ("build.gradle", "api 'org.x:kept:1'", "api 'org.x:kept:1'\napi 'org.x:added:1'"),
        ("build.gradle", "api 'org.x:added:1'", "api 'org.x:added:2'"),
        ("gradle.properties", "version=1.0\naddedVersion=1.0\n", "version=1.1\naddedVersion=2.0\n"),
        ("pom.xml", "<added.version>1</added.version>", "<added.version>2</added.version>"),
        ("build.sbt", '"org.x" %% "kept" % "1"', '"org.x" %% "kept" % "1", "org.x" %% "added" % "2"'),
    ],
)
def test_only_the_dependency_that_the_solution_adds_is_named(repo, name, before, after):
    base, merged = (repo.git("rev-parse", repo.commit("Step", {name: text}) + "^{tree}") for text in (before, after))
    objects = Repo(repo.path / ".git")
    task = Task(base=base, solution=objects.diff(base, merged), tests="", environments=())
    [sentence] = dependency_constraints(task, objects)
    assert "added" in sentence and "kept" not in sentence and name in sentence

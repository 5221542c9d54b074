"""Java, Kotlin and Scala projects. `tool.py` holds what their three build tools share."""

from .gradle import Gradle
from .maven import Maven
from .sbt import Sbt

MAVEN, GRADLE, SBT = Maven(), Gradle(), Sbt()

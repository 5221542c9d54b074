"""Benchmarks in other tools' formats."""

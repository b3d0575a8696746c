"""Prints the folder to put in CMAKE_PREFIX_PATH, so that find_package(pto) finds this package."""

from pathlib import Path

print(Path(__file__).parent)

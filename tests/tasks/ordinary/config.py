from pathlib import Path

DEBUG = False
LIMITS = {"low": 1}


def limit(name):
    return LIMITS[name]


def motto():
    return (Path(__file__).parent / "motto.txt").read_text()

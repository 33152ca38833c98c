import importlib.resources
from pathlib import Path


class Refused(Exception):
    def __init__(self, who, why):
        super().__init__(f"{who} was refused: {why}")
        self.who = who


def rates():
    by_path = (Path(__file__).parent / "tables" / "rates.csv").read_text()
    return by_path, (importlib.resources.files(__name__) / "tables/rates.csv").read_text()

"""The command line, start-up included. Each run is a process of its own, on a folder of eight images."""

from benchmarks.speed import inputs
from benchmarks.speed.cases.data import folders
from benchmarks.speed.processes import Command
from benchmarks.speed.table import ONE_SIZE, Case, Contest, operator

# Each command's first line is its base case.
LINES = {
    "--help": {"": ""},
    "recipes": {"": ""},
    "demo": {"": "--device {device}"},
    "fit": {"": "--samples {root}/samples -o model --device {device}"},
    "segment": {
        "model": "{root}/images --model {root}/model -o out --device {device}",
        "objects": "{root}/images --model {root}/model -o out --objects --pixel-size 1um --device {device}",
        "classes": "{root}/images --classes 5 -o out --device {device}",
    },
    "boundaries": {"": "{root}/images -o out --device {device}"},
    "features": {"": "{root}/images --descriptor ring-wedge -o out --device {device}"},
    "measure": {"": "{root}/images --regions {root}/truth -o table.csv --device {device}"},
    "evaluate": {
        "labels": "labels {root}/labels {root}/truth",
        "regions": "regions {root}/labels {root}/truth",
        "boundaries": "boundaries {root}/strengths {root}/truth",
    },
}

for name, lines in LINES.items():
    base, *others = lines

    @operator(f"torchtex {name}", sizes=ONE_SIZE, vary={"by": others}, quick=name != "demo")
    def command(at: Case, by: str = base, name: str = name) -> Contest:
        words = [word.format(root=folders(at.size), device=at.device) for word in LINES[name][by].split()]
        return Contest(Command([name, *words]))


@operator("torchtex demo, nothing compiled", sizes=ONE_SIZE, quick=False)
def first_demo(at: Case) -> Contest:
    """As just after installing: the kernels' caches are empty."""
    caches = dict.fromkeys(["NUMBA_CACHE_DIR", "TRITON_CACHE_DIR"], str(inputs.scratch()))
    return Contest(Command(["demo", "--device", at.device], caches))

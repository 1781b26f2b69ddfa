"""docs/guide.md, run as it is printed."""

import re
import shlex
import sys

import numpy as np
import pandas as pd
from PIL import Image
from support import REPOSITORY, blobs, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def test_a_folder_of_images_becomes_a_conditional_resnet_with_curves(tmp_path):
    run("rsvae", "init", tmp_path)
    for index, image in enumerate(blobs(24, (3, 40, 50))):
        name, colours = (("cat", image), ("dog", image[::-1]))[index % 2]
        (tmp_path / "pets" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(colours.transpose(1, 2, 0)).save(tmp_path / f"pets/{name}/{index}.jpg")
    # Fewer samples than the page asks for, which saves most of the time.
    page = (REPOSITORY / "docs/guide.md").read_text().replace("samples: 2000", "samples: 20")
    for language, code in re.findall(r"^```(sh|python|yaml)\n(.*?)^```", page, re.M | re.S):
        if language == "yaml":
            (tmp_path / code.split()[1]).write_text(code)
        elif language == "python":
            assert "[16, 3, 32, 32]" in run(sys.executable, "-c", code, cwd=tmp_path)
        else:
            for line in code.splitlines():
                run(*shlex.split(line), cwd=tmp_path)

    results = tmp_path / "results/pets"
    trained = results / "runs/pets/resnet/seed0"
    for name in re.findall(r"^\| `(\S+)` \|", page, re.M):
        assert (results / name).stat().st_size
    scores = pd.read_csv(results / "tables/scores_by_epoch.csv").query("model == 'resnet'")
    assert set(scores.epochs) == {5, 10, 20}
    loss = pd.read_csv(trained / "trace.csv").loss.dropna()
    assert loss.iloc[-1] < loss.iloc[0]
    (logs,) = (trained / "tensorboard").iterdir()
    curves = EventAccumulator(str(logs)).Reload()
    assert any(len(curves.Scalars(tag)) == 20 for tag in curves.Tags()["scalars"])
    assert np.asarray(Image.open(tmp_path / "classes.png")).shape == (2 * 33 - 1, 8 * 33 - 1, 3)
    weights = (folder / "weights.safetensors" for folder in (trained, tmp_path / "runs/pets"))
    assert len({path.read_bytes() for path in weights}) == 1

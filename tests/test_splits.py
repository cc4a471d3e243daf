"""Held-out shapes stay out of training, however paths and tables name their split."""

import json
import shutil
import zipfile

import pytest
import recordings

from voxcube import InputError
from voxcube.data.recorded import open_drives
from voxcube.data.sources import find_sources
from voxcube.training import train


def create_files(directory, names):
    for name in names:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).touch()


def find_labels(directory, roots=(".",)):
    sources = find_sources([directory / root for root in roots])
    return {source.path.relative_to(directory).as_posix(): (source.category, source.split) for source in sources}


@pytest.mark.parametrize(
    ("roots", "expected"),
    [
        (".", {"a.glb": ("", "train"), "train/chair/b.glb": ("chair", "train"), "test/chair/c.glb": ("chair", "test")}),
        (".", {"a.glb": ("", "train"), "train/b.glb": ("", "train"), "Test_Set/c.glb": ("", "test")}),
        (".", {"chair/a.glb": ("chair", "train"), "test/chair/b.glb": ("chair", "test")}),
        (".", {"chair/a.glb": ("chair", "train"), "train/chair/b.glb": ("chair", "train")}),
        (".", {"chair/v2/train/a.glb": ("chair", "train"), "chair/v2/val/b.glb": ("chair", "val")}),
        (".", {"train/a.glb": ("train", "train"), "train/test/b.glb": ("train", "test")}),
        ("train test", {"train/chair/a.glb": ("chair", "train"), "test/chair/b.glb": ("chair", "test")}),
        ("train test", {"train/a.glb": ("", "train"), "test/train/b.glb": ("train", "test")}),
        ("train/bed test/bed", {"train/bed/a.glb": ("bed", "train"), "test/bed/b.glb": ("bed", "test")}),
        ("bed/train car/val", {"bed/train/a.glb": ("bed", "train"), "car/val/b.glb": ("car", "val")}),
        ("train/a.glb test/b.glb", {"train/a.glb": ("", "train"), "test/b.glb": ("", "test")}),
        ("car train val", {"car/a.glb": ("car", "train"), "train/b.glb": ("", "train"), "val/c.glb": ("", "val")}),
        (".", {"test/03001627/a/model.obj": ("chair", "test"), "train/03001627/b/model.obj": ("chair", "train")}),
        (".", {"test/glbs/000-000/a.glb": ("", "test")}),
    ],
)
def test_the_split_follows_from_the_path_of_the_file(tmp_path, roots, expected):
    create_files(tmp_path, expected)
    assert find_labels(tmp_path, roots.split()) == expected


@pytest.mark.parametrize("is_archive", [False, True])
@pytest.mark.parametrize(
    ("table", "text"),
    [
        ("metadata.csv", "file_name,class,text,subset\nall/a.glb,bed,a bed,test"),
        ("metadata.csv", "file_name,label,caption,fold\nall/a.glb,bed,a bed,test"),
        ("all/metadata.csv", "file_name,label,caption,split\na.glb,bed,a bed,test"),
        ("all/metadata.csv", "file_name,label,caption,split\nall/a.glb,bed,a bed,test"),
        ("annotations/metadata.csv", "file_name,label,caption,split\nall/a.glb,bed,a bed,test"),
        ("metadata.tsv", "file_name\tlabel\tcaption\tsplit\nall/a.glb\tbed\ta bed\ttest"),
    ],
)
def test_a_table_is_read_at_any_location(tmp_path, table, text, is_archive):
    root = tmp_path / "data"
    create_files(root, ["all/a.glb", "all/b.glb", table])
    (root / table).write_text(text)
    root = tmp_path / shutil.make_archive(root, "zip", root) if is_archive else root
    labels = [(source.category, source.caption, source.split) for source in find_sources([root])]
    assert labels == [("bed", "a bed", "test"), ("all", "", "train")]


def test_a_table_next_to_several_sources_is_read(tmp_path):
    create_files(tmp_path, ["bed/a.glb", "car/a.glb"])
    (tmp_path / "metadata.csv").write_text("file_name,split\ncar/a.glb,val\nsofa/a.glb,test")
    assert find_labels(tmp_path, ["bed", "car"]) == {"bed/a.glb": ("bed", "train"), "car/a.glb": ("car", "val")}


def test_archives_name_splits(tmp_path):
    for split in ("train", "test"):
        with zipfile.ZipFile(tmp_path / f"{split}.zip", "w") as archive:
            archive.writestr("bed/a.glb", "")
    assert [*find_labels(tmp_path, ["train.zip", "test.zip"]).values()] == [("bed", "train"), ("bed", "test")]


@pytest.mark.parametrize(
    ("tables", "cause"),
    [
        ({"metadata.csv": "file_name,kind\na.glb,bed"}, "none of the columns"),
        ({"metadata.csv": "file_name,split,split\na.glb,train,test"}, "more than once"),
        ({"metadata.csv": "file_name,split\na.glb,train\nbb.glb,test"}, "line 3: the test shape 'bb.glb'"),
        ({"metadata.jsonl": '{"file_name": "a.glb"}'}, "save it as metadata.csv"),
        ({"metadata.csv": "file_name,split\na.glb,test", "x/metadata.csv": "file_name,split\na.glb,train"}, "disagree"),
    ],
)
def test_a_table_that_cannot_be_applied_is_rejected(tmp_path, tables, cause):
    create_files(tmp_path, ["x/a.glb", "x/b.glb"])
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        find_sources([tmp_path])


@pytest.mark.parametrize(
    ("version", "scenes", "expected"),
    [
        ("trainval", ("0001", "0003", "0553", "1073"), ["train", "val", "val", "val"]),
        ("mini", ("0103", "0553", "0916"), ["val", "train", "val"]),
    ],
)
def test_nuscenes_validation_scenes_are_held_out(tmp_path, version, scenes, expected):
    for scene in scenes:
        recordings.write_nuscenes(tmp_path / scene)
        (table,) = (tmp_path / scene).rglob("scene.json")
        table.write_text(json.dumps([{"token": "scene", "name": f"scene-{scene}"}]))
        table.parent.rename(table.parent.with_name(f"v1.0-{version}"))
    assert [source.split for source, _ in open_drives(find_sources([tmp_path]), [])] == expected


def test_a_source_named_after_a_split_assigns_it_to_its_drives(tmp_path):
    for split in ("training", "validation"):
        recordings.write_kitti(tmp_path / split / "00")
    sources = find_sources([tmp_path / "training", tmp_path / "validation"])
    assert [source.split for source, _ in open_drives(sources, [])] == ["train", "val"]


def test_only_held_out_shapes_give_validation_metrics(mesh_folder, tmp_path):
    def get_metric_names(output):
        result = train(source, tmp_path / output, preset="tiny", steps=1, level=16)
        return {name for metrics in result["networks"].values() for name in metrics if "_" in name}

    source = shutil.copytree(mesh_folder, tmp_path / "meshes")
    assert get_metric_names("without") == {"training_iou", "training_loss"}
    (source / "metadata.csv").write_text("file_name,split\nball/0.glb,val\n")
    assert get_metric_names("with") == {"validation_iou", "validation_loss"}

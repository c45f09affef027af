import io
import json
import pickle
import zipfile

import numpy as np
import onnx
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx.helper import make_graph, make_node

from postharvest.errors import InputError
from postharvest.model.file import ModelFile, read_model_file
from postharvest.model.manifest import Manifest, Target
from postharvest.training.tabular_export import linear_graph

DOUBLE = linear_graph({"inputs": 2}, 2 * np.eye(2), np.zeros(2))


@pytest.fixture
def saved(tmp_path):
    manifest = Manifest(job="moisture", method="stacking", targets=[Target(name="含水率")])
    ModelFile(manifest, {"double": DOUBLE}, {"table": np.arange(6.0)}).save(tmp_path / "模型.phm")
    return tmp_path / "模型.phm"


def rewrite(path, name, content):
    with zipfile.ZipFile(path) as archive:
        members = {entry: archive.read(entry) for entry in archive.namelist()} | {name: content}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for entry, data in members.items():
            archive.writestr(entry, data)


def test_a_saved_file_opens_whole_and_travels_to_workers(saved):
    file = read_model_file(saved)
    assert file.manifest.targets[0].name == "含水率"
    assert file.arrays["table"].tolist() == [0, 1, 2, 3, 4, 5]
    for copy in (file, pickle.loads(pickle.dumps(file))):
        assert copy.run("double", {"inputs": np.array([[1, 3]])})["output"].tolist() == [[2, 6]]


def test_a_newer_format_says_to_upgrade(saved):
    rewrite(saved, "manifest.json", json.dumps({"format": 2, "anything": "new"}))
    with pytest.raises(InputError, match=r"format 2.*newer postharvest"):
        read_model_file(saved)


def test_a_pickled_array_is_refused(saved):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}], dtype=object), allow_pickle=True)
    rewrite(saved, "arrays/table.npy", buffer.getvalue())
    with pytest.raises(InputError, match="damaged"):
        read_model_file(saved)


@pytest.mark.parametrize("place", ["weights", "a constant", "a branch"])
def test_a_graph_may_not_read_other_files(saved, place):
    tensor = onnx.TensorProto(name="x", data_type=onnx.TensorProto.UINT8, dims=[4], data_location="EXTERNAL")
    tensor.external_data.add(key="location", value="notes.txt")
    model, constant = onnx.load_from_string(DOUBLE), make_node("Constant", [], ["x"], value=tensor)
    if place == "weights":
        model.graph.initializer.append(tensor)
    else:
        branch = make_node("If", ["test"], ["y"], then_branch=make_graph([constant], "then", [], []))
        model.graph.node.append(constant if place == "a constant" else branch)
    rewrite(saved, "graphs/double.onnx", model.SerializeToString())
    with pytest.raises(InputError, match="other files"):
        read_model_file(saved)


def test_a_missing_part_is_named(saved):
    with pytest.raises(InputError, match="lacks 'other'"):
        read_model_file(saved).run("other", {})


def test_a_failed_save_leaves_the_earlier_file(saved):
    before, file = saved.read_bytes(), read_model_file(saved)
    file.arrays["bad"] = np.array([{}], dtype=object)
    with pytest.raises(ValueError, match="pickle"):
        file.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


@settings(derandomize=True, deadline=None, max_examples=300, suppress_health_check=list(HealthCheck))
@given(st.floats(0, 1, exclude_max=True), st.integers(1, 255), st.booleans())
def test_damage_is_refused_or_changes_nothing(saved, place, flip, cut):
    content = bytearray(saved.read_bytes())
    content[int(place * len(content))] ^= flip
    damaged = saved.with_name("damaged.phm")
    damaged.write_bytes(content[: int(place * len(content))] if cut else content)
    try:
        file = read_model_file(damaged)
        values = file.run("double", {"inputs": file.arrays["table"].reshape(3, 2)})["output"]
    except InputError:
        return
    assert values.ravel().tolist() == [0, 2, 4, 6, 8, 10]


JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=3), inner, max_size=2),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.sampled_from(list(Manifest.model_fields)), JSON)
def test_any_manifest_opens_as_a_known_job_or_is_refused(saved, key, value):
    manifest = {"format": 1, "job": "moisture", "method": "m", "targets": [{"name": "t"}]}
    rewrite(saved, "manifest.json", json.dumps(manifest | {key: value}))
    try:
        assert read_model_file(saved).manifest.job == "moisture"
    except InputError as error:
        assert saved.name in str(error)

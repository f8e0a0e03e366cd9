import json
import struct

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from hearthgate_models.backend import Backend
from hearthgate_models.builder.tflite import write_tflite
from hearthgate_models.errors import ModelError
from hearthgate_models.importer.credit import stated_licence
from hearthgate_models.manifest import Input
from hearthgate_models.mobilenet_v4.checkpoint import Checkpoint, FolderSource, HubSource, find_source
from hearthgate_models.mobilenet_v4.config import read_config
from hearthgate_models.mobilenet_v4.network import FEATURES
from hearthgate_models.mobilenet_v4.tensors import read_tensors
from tests.models.importer.checkpoints import CONFIG, LABELS, SIDE, random_tensors, reference_logits
from tests.models.pictures import clouds

TENSORS = random_tensors()
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("012a"), inner, max_size=3),
    max_leaves=4,
)


def config_with(**fields):
    return json.dumps(CONFIG | fields).encode()


def network_of(tensors):
    return Checkpoint(config_with(), safetensors.numpy.save(tensors)).network()


@pytest.mark.parametrize("prefix", ["", "timm_model."])
def test_every_kind_of_block_computes_what_pytorch_would(prefix):
    network = network_of({prefix + name: tensor for name, tensor in TENSORS.items()})
    backend = Backend(
        write_tflite(network, None, [FEATURES]), Input(network.size, "RGB", (0,) * 3, (255,) * 3)
    )
    ((kernel, bias),) = network.dense
    image = clouds(1, (SIDE, SIDE))
    assert backend.run(image) @ kernel + bias == pytest.approx(reference_logits(TENSORS, image), abs=1e-3)


@pytest.mark.parametrize(("stored_type", "data"), [("F16", "003e 00c1"), ("BF16", "c03f 20c0")])
def test_half_precision_is_read(stored_type, data):
    header = json.dumps({"w": {"dtype": stored_type, "shape": [2, 1], "data_offsets": [0, 4]}}).encode()
    tensors = read_tensors(struct.pack("<Q", len(header)) + header + bytes.fromhex(data))
    assert tensors["w"].tolist() == [[1.5], [-2.5]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"bn1.bias": np.zeros(8, np.int8)}, "bn1.bias is I8"),
        ({"bn1.bias": np.full(8, np.nan)}, "bn1.bias holds NaN"),
        ({"bn1.bias": np.zeros(1)}, r"bn1.bias has shape \(1,\)"),
        ({"bn1.running_var": -np.ones(8)}, "negative variance"),
        ({"classifier.weight": np.zeros((5, 40))}, r"classifier.weight has shape \(5, 40\)"),
        ({"conv_head.weight": np.zeros((40, 16, 1, 1))}, "does not fit the 32 channels"),
        ({"blocks.1.1.layer_scale.gamma": np.ones(12)}, "has a tensor blocks.1.1.layer_scale.gamma"),
        ({"blocks.1.3.attn.query.proj.weight": np.ones(12)}, "not a convolutional MobileNetV4"),
    ],
)
def test_odd_tensors_are_refused_by_name(changes, cause):
    with pytest.raises(ModelError, match=cause):
        network_of(TENSORS | changes)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (safetensors.numpy.save(TENSORS)[:-9], "cut short"),
        (b"", "damaged"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["cut", "empty", "pointer"],
)
def test_damaged_weights(content, cause):
    with pytest.raises(ModelError, match=cause):
        read_tensors(content)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"architecture": "mobilenetv4_hybrid_medium"}, "attention"),
        ({"architecture": "mobilenetv4_conv_aa_large"}, "anti-aliased"),
        ({"architecture": "mobilenetv4_conv_blur_medium"}, "anti-aliased"),
        ({"architecture": "mobilenetv3_large_100"}, "not a MobileNetV4"),
        ({"architecture": None}, "not timm's"),
        ({"global_pool": "max"}, "global_pool is 'max'"),
        ({"model_args": {"act_layer": "gelu"}}, "model_args.act_layer is 'gelu'"),
        ({"model_args": {"bn_eps": 0.001}}, "model_args.bn_eps"),
        ({"num_classes": 1}, "num_classes is 1"),
        ({"label_names": ["one"]}, "label_names must have 3 items"),
        ({"pretrained_cfg": CONFIG["pretrained_cfg"] | {"std": [1, 0, 1]}}, r"std\[1\] must be above 0"),
        ({"pretrained_cfg": CONFIG["pretrained_cfg"] | {"input_size": [1, 9, 9]}}, "must be 3"),
    ],
)
def test_a_network_that_would_be_built_wrongly_is_refused(fields, cause):
    with pytest.raises(ModelError, match=cause):
        read_config(config_with(**fields))


@pytest.mark.parametrize(
    ("fields", "labels"),
    [
        ({"architecture": "mobilenetv4_conv_small_050.e3000_r224_in1k"}, LABELS),
        ({"model_args": {"drop_rate": 0.2, "aa_layer": None, "global_pool": "avg"}}, LABELS),
        ({"label_names": None}, ["0", "1", "2"]),
        ({"label_names": {"2": "nsfw", "0": "fine"}}, ["fine", "1", "nsfw"]),
    ],
)
def test_configs_as_timm_writes_them(fields, labels):
    assert list(read_config(config_with(**fields)).labels) == labels


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_config_saved_on_windows(encoding):
    text = json.dumps(CONFIG, indent=2).replace("\n", " \r\n")
    assert read_config(text.encode(encoding)) == read_config(config_with())


@given(st.sampled_from([*CONFIG, "model_args", "mean", "input_size"]), JSON_VALUES)
def test_any_value_in_a_config_is_read_or_refused_plainly(key, value):
    try:
        config = read_config(config_with(**{key: value}))
    except ModelError:
        return
    assert len(config.labels) >= 2
    assert all(config.labels)


@pytest.mark.parametrize(
    ("readme", "licence"),
    [
        ("---\ntags:\n- timm\nlicense: mit\n---\nlicense: none", "mit"),
        ("\ufeff---\r\nlicense: 'cc-by-nc-4.0'  # see below\r\n---\r\n", "cc-by-nc-4.0"),
        ("---\nlicense: other\nlicense_name: my-terms\n---\n", "my-terms"),
        ("---\nlicense:\n- mit\n- apache-2.0\ntags:\n- timm\n---\n", "mit, apache-2.0"),
        ("---\nlicense:\ntags: timm\n---\n", "unknown"),
        ("Its base has this\nlicense: mit\n", "unknown"),
    ],
)
def test_the_licence_is_that_of_the_readmes_header(tmp_path, readme, licence):
    (tmp_path / "README.md").write_bytes(readme.encode())
    assert stated_licence(FolderSource(tmp_path)) == licence


@pytest.mark.parametrize("given_name", ["a/b.c", "hf-hub:a/b.c", "https://huggingface.co/a/b.c/"])
def test_names_as_people_paste_them(given_name):
    assert find_source(given_name, None) == HubSource("a/b.c", "main")

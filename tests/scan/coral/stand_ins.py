"""A compiled file, a compiler's archive and a sysfs, each laid out like the real one."""

import hashlib
import io
import json
import subprocess
import tarfile
from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as schema

from hearthgate_models.edgetpu.device import CUSTOM_OPERATOR
from hearthgate_models.manifest import load_manifest

HERE = Path(__file__).parent
X86_CC = "x86_64-linux-gnu-gcc"
NETWORK_FOLLOWS = b"the network follows:"
# The real archive's script does not work under emulation without binfmt, so this one must never be run.
WRAPPER = b"#!/bin/bash\nexit 126\n"


def network_of(model):
    return load_manifest(model).network.read(model)


def compiled_head(network, change=lambda model: None):
    """A TFLite file with the network's inputs and outputs, and one Edge TPU operator between them."""
    model = schema.ModelT.InitFromPackedBuf(network)
    (graph,) = model.subgraphs
    graph.tensors = [graph.tensors[index] for index in (*graph.inputs, *graph.outputs)]
    for tensor in graph.tensors:
        tensor.buffer = 0
    graph.inputs = [0]
    graph.outputs = list(range(1, len(graph.tensors)))
    operator = schema.OperatorT()
    operator.inputs = graph.inputs
    operator.outputs = graph.outputs
    operator.customOptions = list(range(200))
    graph.operators = [operator]
    code = schema.OperatorCodeT()
    code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.CUSTOM
    code.customCode = CUSTOM_OPERATOR
    model.operatorCodes = [code]
    model.buffers = [schema.BufferT()]
    change(model)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def compiled_file(network):
    return compiled_head(network) + NETWORK_FOLLOWS + network


def reach_of(compiled):
    """What the stand-in compiler found that it could reach."""
    return json.loads(compiled.rpartition(b"\n")[2])


def compiler_files(folder, network):
    """Build the program, and return all that goes into its folder, by name."""
    program = folder / "edgetpu_compiler"
    subprocess.run([X86_CC, "-w", "-o", program, HERE / "compiler.c"], check=True)
    files = {program.name: program.read_bytes(), "head": compiled_head(network) + NETWORK_FOLLOWS}
    for name in ("ld-linux-x86-64.so.2", "libc.so.6"):
        path = subprocess.check_output([X86_CC, f"-print-file-name={name}"], text=True)
        files[name] = Path(path.strip()).read_bytes()
    return files


def compiler_archive(files, mode="working"):
    """Return the archive and its hash."""
    members = {f"_bin/{name}": content for name, content in (files | {"mode": str(mode).encode()}).items()}
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz", compresslevel=1) as archive:
        for name, content in (members | {"": WRAPPER}).items():
            member = tarfile.TarInfo(f"usr/bin/edgetpu_compiler{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue(), hashlib.sha256(packed.getvalue()).hexdigest()


def add_device(folder, **files):
    folder.mkdir(parents=True)
    for name, text in files.items():
        (folder / name).write_text(f"{text}\n")


def plug_in(usb_devices, **files):
    add_device(usb_devices / "2-1", idVendor="1a6e", idProduct="089a", speed=5000, **files)

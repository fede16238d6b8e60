"""The GPUs that XLA can compile for without having one. Their figures are those of XLA's own descriptions."""

import dataclasses
import re

from imgcls.runtime.errors import UserError, suggestion

GPUS_A_HOST = 8
MOST_GPUS = 4096


@dataclasses.dataclass(frozen=True)
class GPU:
    name: str
    capability: int  # the major number
    memory: int  # bytes, as are the next four
    memory_bandwidth: int
    cache: int
    shared_memory: int  # of a core
    cores: int
    units_a_core: int
    gigahertz: float


_A100 = GPU("NVIDIA A100-SXM4-80GB", 8, 85_100_068_864, 2_039_040_000_000, 40 * 2**20, 167_936, 108, 64, 1.41)
GPUS = {
    "h100": GPU("NVIDIA H100 80GB HBM3", 9, 84_942_979_072, 3_352_320_000_000, 50 * 2**20, 233_472, 132, 128, 1.98),
    "a100": _A100,
    "a100-40gb": dataclasses.replace(
        _A100, name="NVIDIA A100-SXM4-40GB", memory=42_298_834_944, memory_bandwidth=1_555_200_000_000
    ),
}


@dataclasses.dataclass(frozen=True)
class Machines:
    gpu: GPU
    hosts: int
    gpus_a_host: int

    @property
    def count(self) -> int:
        return self.hosts * self.gpus_a_host


def parse_machines(text: str) -> Machines:
    """`h100:8`, `h100:64` for hosts of 8, or `h100:2x4` for 2 hosts of 4."""
    match = re.fullmatch(r"([^:]+)(?::(?:([1-9]\d{0,8})x)?([1-9]\d{0,8}))?", text.strip().lower())
    if not match:
        raise UserError(f"The devices cannot be {text!r}. Write KIND:COUNT or KIND:HOSTSxCOUNT, such as h100:8.")
    if match[1] not in GPUS:
        reason = "Compiling for a TPU needs its library, and is not supported. " if "tpu" in match[1] else ""
        raise UserError(f"{reason}There is no GPU {match[1]!r}. {suggestion(match[1], GPUS)}")
    hosts, each = int(match[2] or 1), int(match[3] or 1)
    if hosts * each > MOST_GPUS:
        raise UserError(f"{text} is more than {MOST_GPUS:,} GPUs, which is the limit.")
    if not match[2] and each > GPUS_A_HOST:
        if each % GPUS_A_HOST:
            raise UserError(f"{each} GPUs do not fill hosts of {GPUS_A_HOST}. Give the hosts, as in {match[1]}:3x4.")
        hosts, each = each // GPUS_A_HOST, GPUS_A_HOST
    return Machines(GPUS[match[1]], hosts, each)

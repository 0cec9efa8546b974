"""Builds perf.data files byte by byte. Run as a program, it writes seeds for the fuzzer."""

import struct
import sys
from pathlib import Path

SAMPLE_BITS = """ip tid time addr read callchain id cpu period stream_id raw branch_stack regs_user
    stack_user weight data_src identifier transaction regs_intr phys_addr aux cgroup data_page_size
    code_page_size weight_struct""".split()
SAMPLE_ORDER = """identifier ip tid time addr id stream_id cpu period read callchain raw
    branch_stack regs_user stack_user weight weight_struct data_src transaction regs_intr phys_addr
    cgroup data_page_size code_page_size aux""".split()
TRAILER_ORDER = "tid time id stream_id cpu identifier".split()
USUAL = "identifier ip tid time cpu period"
KERNEL, USER, GUEST = 1, 2, 4
IN_KERNEL, IN_USER, DEFERRED = 2**64 - 128, 2**64 - 512, 2**64 - 640
TEXT = 0xFFFFFFFF81000000
PID = 4_100_100
END_OF_ROUND = struct.pack("<IHH", 68, 0, 8)


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def padded(text):
    data = text.encode() + b"\0"
    return data + bytes(-len(data) % 8)


def sized(text):
    return struct.pack("<I", len(padded(text))) + padded(text)


def record(kind, body=b"", misc=0):
    return struct.pack("<IHH", kind, misc, 8 + len(body)) + body


def stack_copy(data):
    return words(len(data)) + data + words(len(data))


def counted(*values):
    return words(len(values), *values)


def zstd_frame(data):
    """A frame of one block, which is stored as it is."""
    return b"\x28\xb5\x2f\xfd\x00\x58" + (len(data) << 3 | 1).to_bytes(3, "little") + data


def compressed(data, kind, step=50):
    """Cuts the compressed stream anywhere, as perf may."""
    frame = zstd_frame(data)
    pieces = [frame[at : at + step] for at in range(0, len(frame), step)]
    if kind == 83:
        pieces = [words(len(piece)) + piece + bytes(-len(piece) % 8) for piece in pieces]
    return [record(kind, piece) for piece in pieces]


class Event:
    def __init__(self, name="cycles", parts=USUAL, id=1, type=0, config=0, **attr):
        self.name, self.parts, self.id = name, parts.split(), id
        bits = sum(1 << SAMPLE_BITS.index(part) for part in self.parts) | attr.get("more_bits", 0)
        flags = 1 << 18 | attr.get("precise", 0) << 15 | attr.get("no_user_chain", 0) << 22
        self.attr = (
            struct.pack("<II", type, 128)
            + words(config, 1000, bits, attr.get("read_format", 4), flags, 0, 0, 0)
            + words(attr.get("branch_type", 0), attr.get("regs_user", 0), 0)
            + words(attr.get("regs_intr", 0), attr.get("max_stack", 0) << 32, 0, 0)
        )

    def pack(self, order, pid=PID, tid=None, **values):
        usual = {"identifier": self.id, "id": self.id, "ip": 0x1000, "period": 1}
        values = {**usual, "tid": (tid or pid) << 32 | pid, **values}
        chosen = [values.get(part, 0) for part in order if part in self.parts]
        return b"".join(value if isinstance(value, bytes) else words(value) for value in chosen)

    def sample(self, time, misc=USER, **values):
        return record(9, self.pack(SAMPLE_ORDER, time=time, **values), misc)

    def other(self, kind, body, time, misc=0):
        return record(kind, body + self.pack(TRAILER_ORDER, time=time), misc)

    def comm(self, name, time=0, pid=PID, is_exec=False):
        return self.other(3, struct.pack("<II", pid, pid) + padded(name), time, is_exec << 13)

    def task(self, kind, pid, parent, time, tid=None):
        return self.other(kind, struct.pack("<4IQ", pid, parent, tid or pid, parent, time), time)

    def mmap(self, path, start, size, time=0, offset=0, pid=PID, identity=bytes(24), misc=USER):
        body = struct.pack("<II", pid, pid) + words(start, size, offset) + identity
        return self.other(10, body + struct.pack("<II", 5, 2) + padded(path), time, misc)

    def kernel(self, address=TEXT):
        return self.mmap("[kernel.kallsyms]_text", address, 1 << 24, offset=address, misc=KERNEL)


def build_ids(ids):
    entries = [
        struct.pack("<i20sI", -1, bytes.fromhex(id), len(id) // 2) + padded(path)
        for path, id in ids.items()
    ]
    return b"".join(record(0, entry, USER | 1 << 15) for entry in entries)


def features_of(events, arch="x86_64", ids=None, host=None, clock=None, pmus=None):
    names = [e.attr + struct.pack("<I", 1) + sized(e.name) + words(e.id) for e in events]
    features = {6: sized(arch), 12: struct.pack("<II", len(events), 128) + b"".join(names)}
    if ids:
        features[2] = build_ids(ids)
    if host:
        features[3] = sized(host)
    if pmus:
        listed = [struct.pack("<I", type) + sized(name) for name, type in pmus.items()]
        features[16] = struct.pack("<I", len(pmus)) + b"".join(listed)
    if clock:
        features[29] = struct.pack("<II", 1, 1) + words(*clock)
    return dict(sorted(features.items()))


def as_file(events, records, more_features=0, **described):
    features, data = features_of(events, **described), b"".join(records)
    ids = words(*(event.id for event in events))
    attrs = b"".join(event.attr + words(104 + 8 * i, 8) for i, event in enumerate(events))
    data_at = 104 + len(ids) + len(attrs)
    table, at = b"", data_at + len(data) + 16 * len(features)
    for section in features.values():
        table, at = table + words(at, len(section)), at + len(section)
    bits = sum(1 << feature for feature in features) | more_features
    header = words(104, 144, 104 + len(ids), len(attrs), data_at, len(data), 0, 0, bits, 0, 0, 0)
    return b"PERFILE2" + header + ids + attrs + data + table + b"".join(features.values())


def as_pipe(events, records, **described):
    start = [record(64, event.attr + words(event.id)) for event in events]
    start += [record(80, words(n) + data) for n, data in features_of(events, **described).items()]
    return b"PERFILE2" + words(16) + b"".join([*start, *records])


def event_with_every_part(weight="weight", **attr):
    """Returns an event and its sample, in which a part that is misread spoils the later ones."""
    parts = [part for part in SAMPLE_BITS if not part.startswith("weight")] + [weight]
    layout = {"read_format": 31, "branch_type": 1 << 17 | 1 << 19, "regs_user": 7, "regs_intr": 3}
    event = Event("loads", " ".join(parts), type=4, precise=2, **layout, **attr)
    sample = event.sample(
        2000,
        addr=0xABC0,
        cpu=3,
        read=words(1, 9, 9, 77, event.id, 0),
        callchain=counted(IN_USER, 0x1000),
        raw=struct.pack("<I", 12) + bytes(range(12)),
        branch_stack=words(2, 9, *range(6), 9, 9),
        regs_user=words(2, 9, 9, 9),
        stack_user=stack_copy(bytes(range(16))),
        **{weight: 5 << 32 | 321},
        data_src=2 | (2 | 0x40) << 5,
        regs_intr=words(2, 9, 9),
        cgroup=42,
        aux=words(8, 9),
    )
    return event, [event.other(19, words(42) + padded("/db"), 1000), sample]


def tracepoint_with_format():
    """Returns an event, and the records of a pipe that describe it and sample it."""
    event = Event("demo:hit", USUAL + " raw", type=2, config=7)
    text = b"""name: hit\nID: 7\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n
\tfield:int count;\toffset:8;\tsize:4;\tsigned:1;
\tfield:__data_loc char[] path;\toffset:12;\tsize:4;\tsigned:1;\n\nprint fmt: ""\n"""
    data = b"\x17\x08Dtracing0.6\0\0\x08" + struct.pack("<I", 4096)
    data += b"header_page\0" + words(0) + b"header_event\0" + words(0) + struct.pack("<II", 0, 1)
    data += b"demo\0" + struct.pack("<IQ", 1, len(text)) + text
    raw = struct.pack("<IQiHH4s", 20, 7, -5, 16, 4, b"/a")
    return event, [record(66, words(len(data))) + data, event.sample(1, raw=raw)]


def write_seeds(directory):
    event, records = event_with_every_part()
    plain = Event("cpu-clock", USUAL + " callchain", id=2, type=1)
    records += [
        plain.kernel(),
        plain.mmap("/lib/modules/a.ko", TEXT + (1 << 28), 4096, misc=KERNEL),
        plain.comm("a", 10, is_exec=True),
        plain.mmap("/nowhere", 0x1000, 0x1000, 20),
        plain.task(7, PID + 1, PID, 30),
        END_OF_ROUND,
        plain.sample(40, KERNEL, ip=TEXT, callchain=counted(IN_KERNEL, TEXT, DEFERRED, 5)),
        plain.other(22, words(5) + counted(0x1000, 0x1010), 50),
        plain.other(17, words(TEXT + (1 << 29), 64) + padded("bpf_prog_a"), 55),
        plain.other(2, words(2, 7), 60),
        plain.task(4, PID + 1, PID, 70),
    ]
    described = {"ids": {"/nowhere": "ab" * 20}, "host": "h", "clock": (9, 1), "pmus": {"cpu": 4}}
    tracepoint, hits = tracepoint_with_format()
    seeds = [
        as_pipe([tracepoint], hits),
        as_file([event, plain], records, **described),
        as_pipe([event, plain], records, **described),
        as_pipe([event, plain], compressed(b"".join(records), 83, 400)),
    ]
    for number, seed in enumerate(seeds):
        (directory / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    write_seeds(Path(sys.argv[1]))

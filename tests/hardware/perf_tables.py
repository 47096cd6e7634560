"""perf_tables.py DIRECTORY: compares the files of the processors with perf's `pmu-events/arch`.

Each encoding gets its own random count, so formulas agree only if their events do too.
"""

import json
import math
import random
import re
import sys
from functools import cache, partial
from operator import add, truediv
from pathlib import Path

import pmu
from harness import ROOT
from pmu import NAME, configs, listed_metrics

LEVEL_1 = ["retiring", "bad_speculation", "frontend_bound", "backend_bound"]
LEVEL_2 = ["heavy_operations", "light_operations", "branch_mispredicts", "machine_clears"]
LEVEL_2 += ["fetch_latency", "fetch_bandwidth", "memory_bound", "core_bound"]
ZEN_4_LEVEL_2 = ["retiring_microcode", "retiring_fastpath", "bad_speculation_mispredicts"]
ZEN_4_LEVEL_2 += ["bad_speculation_pipeline_restarts", "frontend_bound_latency"]
ZEN_4_LEVEL_2 += ["frontend_bound_bandwidth", "backend_bound_memory", "backend_bound_cpu"]
ZEN_5_LEVEL_2 = [re.sub(r"(?<=bound)_", "_by_", it) for it in ZEN_4_LEVEL_2]
ZEN_5_LEVEL_2 = [re.sub(r"(?<=retiring)_|(?<=speculation)_", "_from_", it) for it in ZEN_5_LEVEL_2]


def percents(own, theirs, prefix=""):
    return {name: f"100 * {prefix}{other}" for name, other in zip(own, theirs, strict=True)}


# The formulas of rocsys, and what each is in perf's names.
INTEL = percents(LEVEL_1 + LEVEL_2, LEVEL_1 + LEVEL_2, "tma_") | {
    "dp_flop_rate + sp_flop_rate": "1e9 * tma_info_system_gflops",
    "l2_load_bandwidth": "1e9 * tma_info_memory_l1d_cache_fill_bw",
    "l3_load_bandwidth": "1e9 * tma_info_memory_l2_cache_fill_bw",
    "mem_load_bandwidth": "1e9 * tma_info_memory_l3_cache_fill_bw",
    "dtlb_mpki": "1000 * (dtlb_load_mpi + dtlb_store_mpi)",
    "ipc": "tma_info_thread_ipc",
    "branch_rate": "1 / tma_info_inst_mix_ipbranch",
    "branch_misprediction_rate": "1 / tma_info_bad_spec_ipmispredict",
}
SOCKETS = {"socket_read_bandwidth": "1e6 * memory_bandwidth_read"}
SOCKETS |= {"socket_write_bandwidth": "1e6 * memory_bandwidth_write"}
CHANNELS = {"socket_bytes": "nps1_die_to_dram * 64"}
CONTROLLERS = {"socket_read_bandwidth": "1e6 * umc_mem_read_bandwidth"}
CONTROLLERS |= {"socket_write_bandwidth": "1e6 * umc_mem_write_bandwidth"}
ICE_LAKE = {name: it for name, it in INTEL.items() if not name.endswith("_operations")}
ZEN = {"l3_load_bytes": "64 * all_l2_cache_misses", "dtlb_misses": "l2_dtlb_misses"}
ZEN |= {"branch_misprediction_ratio": "100 * ex_ret_brn_misp / ex_ret_brn"}
ZEN_LEVEL_1 = percents([*LEVEL_1, "smt_contention"], [*LEVEL_1, "smt_contention"])
ZEN_4 = ZEN | ZEN_LEVEL_1 | percents(LEVEL_2, ZEN_4_LEVEL_2)
ZEN_4 |= {"l2_load_bytes": "64 * all_l1_data_cache_fills"}
ZEN_4 |= {"mem_load_bytes": "64 * l1_data_cache_fills_from_memory"}
ZEN_5 = ZEN_LEVEL_1 | percents(LEVEL_2, ZEN_5_LEVEL_2) | {"dtlb_mpki": "1000 * l2_dtlb_misses_pti"}
ZEN_5 |= {"l2_load_bytes / instructions": "64 * all_l1_data_cache_fills_pti"}
ZEN_5 |= {"branch_misprediction_ratio": "100 * branch_misprediction_rate"}
ARM = {"ipc": "ipc", "dtlb_mpki": "dtlb_mpki"}
ARM |= {"branch_misprediction_ratio": "100 * branch_misprediction_ratio"}
ARM |= {"l2_load_bytes / instructions": "64 * l1d_cache_mpki / 1000"}
ARM |= {"l3_load_bytes / instructions": "64 * l2_cache_mpki / 1000"}
ARM |= {"mem_load_bytes / instructions": "64 * ll_cache_read_mpki / 1000"}
STALLS = ["frontend_stalled_cycles", "backend_stalled_cycles"]

# Later directories add to earlier ones. perf has no formulas of Granite Rapids yet.
CHECKS = {
    "zen2": (["x86/amdzen2"], ZEN | CHANNELS),
    "zen3": (["x86/amdzen3"], ZEN | CHANNELS),
    "zen4": (["x86/amdzen4"], ZEN_4 | CONTROLLERS),
    "zen5": (["x86/amdzen5"], ZEN_5 | CONTROLLERS),
    "skylake": (["x86/skylakex"], INTEL | SOCKETS),
    "icelake": (["x86/icelakex"], ICE_LAKE | SOCKETS),
    "sapphirerapids": (["x86/sapphirerapids"], INTEL | SOCKETS),
    "graniterapids": (["x86/sapphirerapids", "x86/graniterapids"], INTEL),
    "neoverse-n1": (["arm64", "arm64/arm/neoverse-n1"], ARM | {it: it for it in STALLS}),
    "neoverse-v1": (["arm64", "arm64/arm/neoverse-v1"], ARM | {it: it for it in LEVEL_1}),
    "neoverse-v2": (["arm64", "arm64/arm/neoverse-n2-v2"], ARM | {it: it for it in LEVEL_1}),
}
GENERIC = {
    "cycles": ["ls_not_halted_cyc", "cpu_clk_unhalted.thread", "cpu_cycles"],
    "instructions": ["ex_ret_instr", "inst_retired.any", "inst_retired"],
    "branches": ["ex_ret_brn", "br_inst_retired.all_branches"],
    "branch-misses": ["ex_ret_brn_misp", "br_misp_retired.all_branches"],
}
# What Intel's register of fractions holds, in events of the general counters.
FRACTIONS = {
    "retiring": "UOPS_RETIRED.SLOTS",
    "fe-bound": "IDQ_UOPS_NOT_DELIVERED.CORE",
    "be-bound": "TOPDOWN.BACKEND_BOUND_SLOTS",
    "bad-spec": 'TOPDOWN.SLOTS - "topdown-retiring" - "topdown-fe-bound" - "topdown-be-bound"',
    "heavy-ops": "UOPS_RETIRED.HEAVY",
    "br-mispredict": "TOPDOWN.BR_MISPREDICT_SLOTS",
    "fetch-lat": "6 * IDQ_UOPS_NOT_DELIVERED.CYCLES_0_UOPS_DELIV.CORE",
    "mem-bound": "TOPDOWN.MEMORY_BOUND_SLOTS",
}
FIELDS = {"event": "EventCode", "umask": "UMask", "cmask": "CounterMask", "edge": "EdgeDetect"}
FIELDS |= {"rdwrmask": "RdWrMask"}
FP_ARITH, TOPDOWN_SLOTS, SECONDS, ROUNDS = 0xC7, 0x400, 1.7, 5
# Random counts give negative shares, which each tool raises to 0 in its own places.
evaluate = partial(pmu.evaluate, d_ratio=truediv, max=add)


def fields_of(entry):
    numbers = {name: int(entry.get(key, "0").split(",")[0], 0) for name, key in FIELDS.items()}
    return {name: number for name, number in numbers.items() if number}


def config_of(entry):
    event, umask, cmask, edge, _ = (fields_of(entry).get(name, 0) for name in FIELDS)
    code = event if event >> 12 else event & 0xFF | event >> 8 << 32
    return code | umask << 8 | edge << 18 | cmask << 24


def as_python(formula):
    """For a machine without SMT, whose Neoverse has no erratum in its slots."""
    formula = re.sub(r"cpu@(.*?)\\,cmask\\=(\w+)@", r'"\1:\2"', formula)
    formula = re.sub(
        r"topdown\\-[\w\\-]+", lambda it: '"{}"'.format(it[0].replace("\\", "")), formula
    )
    formula = re.sub(r"strcmp_cpuid_str\(\w+\)", "0", formula)
    for name, value in {"#SMT_on": "0", "#core_wide": "1", "#slots": "8"}.items():
        formula = formula.replace(name, value)
    return formula


class Tables:
    def __init__(self, directories):
        self.events, self.formulas = {}, {f"topdown-{name}": it for name, it in FRACTIONS.items()}
        for path in (it for directory in directories for it in sorted(directory.glob("*.json"))):
            for entry in filter(lambda it: isinstance(it, dict), json.loads(path.read_text())):
                if "EventName" in entry:
                    self.events[entry["EventName"].lower()] = entry
                elif "MetricExpr" in entry:
                    name = entry.get("MetricName") or entry["ArchStdEvent"]
                    self.formulas[name.lower().replace("_2nd_level", "")] = as_python(
                        entry["MetricExpr"]
                    )
        # Intel's table of Skylake gives this event the mask of the one for four operations.
        self.events.get("fp_arith_inst_retired.8_flops", {})["UMask"] = "0x60"

    def value(self, name, count):
        name, _, cmask = name.lower().partition(":")
        generic = [own for own, others in GENERIC.items() if name in [own, *others]]
        if name == "duration_time":
            return SECONDS
        if name.startswith("fp_arith_inst_retired2"):
            return 0
        if name in self.formulas:
            return evaluate(self.formulas[name], lambda it: self.value(it, count))
        if "Unit" in self.events.get(name, {}):
            return count(name)
        if generic:
            return count(generic[0])
        return count(config_of(self.events[name]) | int(cmask or "0", 0) << 24)


def counts(seed):
    @cache
    def count(key):
        if isinstance(key, int) and key & 0xFF == FP_ARITH and (key >> 8).bit_count() > 1:
            return sum(count(key & (0xFF | 1 << bit)) for bit in range(8, 16) if key >> bit & 1)
        return random.Random(f"{seed} {key}").uniform(0.1, 1) ** 2 * (
            4 if key == TOPDOWN_SLOTS else 1
        )

    return count


def check_events(processor, tables):
    text = (ROOT / "rocsys-hw/processors" / f"{processor}.cpu").read_text()
    agreeing, wrong, unknown = 0, [], []
    for name, terms in re.findall(r"(?m)^(?!PAPI_)(\S+) = (?:\w+/)?(event=[^/\s]+)", text):
        own = {key: int(it, 0) for key, it in re.findall(r"(\w+)=(\w+)", terms) if int(it, 0)}
        if name.lower() not in tables.events:
            unknown.append(name)
        elif own == fields_of(tables.events[name.lower()]):
            agreeing += 1
        else:
            wrong.append(name)
    return agreeing, wrong, unknown


def check_formulas(processor, tables, pairs):
    listed = listed_metrics("--cpu-model", processor)
    used = [listed[it[2]] for own in pairs for it in NAME.finditer(own) if it[2] in listed]
    events = {name for it in used for name in it["EVENTS"].split()} - set(GENERIC)
    # Another machine's sockets cannot be encoded for, so their events go by name.
    of_sockets = {it: it.lower() for it in events if "Unit" in tables.events.get(it.lower(), {})}
    codes = configs(list(events - set(of_sockets)), "--cpu-model", processor) | of_sockets

    def own_value(name, count):
        if name in listed:
            return evaluate(listed[name]["EXPANDED"], lambda it: own_value(it, count))
        return SECONDS if name == "time" else count(codes.get(name, name))

    def agrees(own, theirs):
        rounds = [
            (
                evaluate(own, lambda it, count=count: own_value(it, count)),
                evaluate(theirs, lambda it, count=count: tables.value(it, count)),
            )
            for count in map(counts, range(ROUNDS))
        ]
        return all(math.isclose(*it) for it in rounds)

    return [own for own, theirs in pairs.items() if not agrees(own, theirs)]


def main(root):
    all_wrong = []
    for processor, (directories, pairs) in CHECKS.items():
        tables = Tables(Path(root) / it for it in directories)
        agreeing, wrong, unknown = check_events(processor, tables)
        differing = check_formulas(processor, tables, pairs)
        print(f"{processor}: {agreeing} events and {len(pairs) - len(differing)} formulas agree")
        for heading, names in {"not in perf": unknown, "WRONG": wrong + differing}.items():
            if names:
                print(f"  {heading}: {', '.join(names)}")
        all_wrong += wrong + differing
    return int(bool(all_wrong))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

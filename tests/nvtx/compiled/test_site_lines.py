"""The texts here have the form of Inductor's for a GPU under autocast, which no test can compile without one."""

from pyprof.nvtx.compiled.graph_text import Graph
from pyprof.nvtx.compiled.site_lines import lines_of
from pyprof.nvtx.compiled.wrapper_text import Wrapper

WRAPPER = """
def partition_0(args):
    primals_3, primals_1, primals_2 = args
    with torch.cuda._DeviceGuard(0):
        buf0 = empty_strided_cuda((8, 8), (8, 1), torch.bfloat16)
        triton_poi_fused__to_copy_0.run(primals_3, buf0, 64, stream=stream0)
        triton_poi_fused__to_copy_0.run(primals_2, buf1, 64, stream=stream0)
        extern_kernels.mm(primals_1, reinterpret_tensor(buf1, (8, 8), (1, 8), 0), out=buf2)
        buf3 = buf2; del buf2  # reuse
        triton_poi_fused_relu_1.run(buf3, 64, stream=stream0)
        extern_kernels.mm(buf3, buf0, out=buf4)
    return (buf4, )

class Runner:
    def call(self, args):
        primals_1, primals_2, primals_3 = args
        (buf4,) = self.partitions[0]([primals_3, primals_1, primals_2])
        return (buf4, None, )
"""
GRAPH = """
class GraphModule(torch.nn.Module):
    def forward(self, primals_1: "bf16[8, 8]", primals_2: "f32[8, 8]", primals_3: "f32[8, 8]"):
        # File: {file}:1 in forward, code: x = up(x)
        cast: "bf16[8, 8]" = torch.ops.prims.convert_element_type.default(primals_2, torch.bfloat16);  primals_2 = None
        mm: "bf16[8, 8]" = torch.ops.aten.mm.default(primals_1, cast)
        # File: {file}:2 in forward, code: x = x.relu()
        relu: "bf16[8, 8]" = torch.ops.aten.relu.default(mm);  mm = None
        # File: {file}:3 in forward, code: x = down(x)
        cast_1: "bf16[8, 8]" = torch.ops.prims.convert_element_type.default(primals_3, torch.bfloat16)
        mm_1: "bf16[8, 8]" = torch.ops.aten.mm.default(relu, cast_1)
        return (mm_1, None)
"""


def test_a_product_reads_the_weight_that_was_cast_for_it():
    wrapper = Wrapper(WRAPPER)
    assert wrapper.inputs == ["primals_1", "primals_2", "primals_3"]
    assert [site.inputs for site in wrapper.sites if site.op] == [["primals_1", "primals_2"], ["primals_3"]]
    assert (wrapper.given_outputs, wrapper.sites[-1].outputs) == ([0], [0])


def test_lines_follow_an_edit_that_is_newer_than_the_cached_graph(tmp_path):
    file = tmp_path / "model.py"
    file.write_text("# two lines\n# were added\nx = up(x)\nx = x.relu()\nx = renamed(x)\n")
    graph = Graph(GRAPH.format(file=file), lambda _: True)
    lines = lines_of(Wrapper(WRAPPER).sites, graph, {"primals_2", "primals_3"})
    assert lines[2:] == [f"{file}:3", f"{file}:4", None]

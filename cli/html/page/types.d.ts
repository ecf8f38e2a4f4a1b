// What the page reads of proto/explorer.proto, and of the messages inside it. Null is unknown.

type Child = Node | string | null | undefined | false;

type Attributes = Record<string, string | number | boolean | null | ((event: any) => void)>;

interface Place {
  function: string | null;
  file: string | null;
  line: number | null;
  module: string | null;
  offset: number | null;
  source: { number: number; text: string }[];
  source_is_newer: boolean;
}

interface Device {
  id: number;
  name: string | null;
  span_ns: number;
  compute_ns: number;
  communication_ns: number;
  transfer_ns: number;
  idle_ns: number;
}

interface KernelRow {
  name: string;
  short_name: string;
  kind: string;
  count: number;
  total_ns: number;
  min_ns: number;
  p50_ns: number;
  p99_ns: number;
  max_ns: number;
  ptx_hash: string | null;
  cubin_hash: string | null;
  no_ptx: string | null;
}

interface BrickRow {
  path: string[];
  category: string | null;
  count: number;
  gpu_ns: number;
  self_gpu_ns: number;
  host_ns: number;
  kernels: { index: number; short_name: string; count: number; gpu_ns: number }[];
}

interface Site {
  function: string | null;
  file: string | null;
  line: number | null;
  source: string | null;
  is_next_launch: boolean;
  idle_ns: number | null;
  percent: number | null;
  states: { name: string; ns: number }[];
}

interface Finding {
  id: string;
  saves_at_most_ns: number;
  effect: string | null;
  step_ns: number | null;
  predicted_step_ns: number | null;
  predicted_low_ns: number | null;
  predicted_high_ns: number | null;
  evidence: string;
  place: string | null;
  fix: string;
  sites: Site[];
}

interface Intensity {
  name: string;
  short_name: string;
  kind: string | null;
  basis: string;
  count: number;
  gpu_ns: number;
  flops: number | null;
  macro_bytes: number | null;
  at_least: string[];
  at_most: string[];
  reason: string | null;
  flops_per_s: number | null;
  bytes_per_s: number | null;
  macro_intensity: number | null;
  midi_intensity: number | null;
  micro_intensity: number | null;
  bound: string | null;
  roof_percent: number | null;
  occupancy_percent: number | null;
}

interface Roof {
  device: string | null;
  bytes_per_s: number;
  peaks: { name: string; flops_per_s: number }[];
}

interface Share {
  name: string;
  count: number;
  gpu_ns: number;
  exclusive_ns: number;
}

interface Incident {
  index: number | null;
  ns: number;
  usual_ns: number;
  rank: number | null;
  differences: { name: string; extra_ns: number }[];
  is_deleted: boolean;
}

interface RunReport {
  processes: { pid: number | null; rank: number | null }[];
  duty: object | null;
  no_prediction: string | null;
  verdict: { bound: string | null; trusted: boolean; text: string };
  findings: Finding[];
  totals: {
    kernel_count: number;
    kernel_ns: number;
    memcpy_count: number;
    memcpy_bytes: number;
    memcpy_ns: number;
    memset_ns: number;
    graph_ns: number;
    sync_count: number;
  };
  quality: { warnings: string[]; issues: { invalidates: string[] }[] };
  failures: { call: string; error: string; harm: string; count: number; path: string[]; kernel: string | null }[];
  unfinished: { kernel: string | null; path: string[] }[];
  devices: Device[];
  steady: { devices: Device[]; p50_ns: number; idle_ns: number; host_sites: Site[] } | null;
  host_sites: Site[];
  kernels: KernelRow[];
  bricks: BrickRow[];
  categories: Share[];
  kinds: Share[];
  steps: { count: number | null; p50_ns: number | null; slow: Incident[]; waits: Incident[]; changes: Incident[] } | null;
  idle: { cause: string; name: string; path: string[]; ns: number }[];
  fusions: { index: number; compiler: string; fusion: string | null; ops: string[] }[];
  intensity: Intensity[];
  roofline: { known_percent: number; roofs: Roof[]; hints: string[] } | null;
}

interface Subject {
  type: string;
  name: string;
  brick: number;
  category: string | null;
  kernel: number | null;
  stack: number | null;
  stack_is_borrowed: boolean;
  shape: number | null;
  text: string | null;
  tensor: number | null;
  kind: string | null;
  sum: number | null;
  label: string | null;
  cause: string | null;
  state: string | null;
  is_next_launch: boolean;
  process: number | null;
}

interface Sum {
  name: string;
  kind: string;
  category: string;
  brick: number;
  kernel: number | null;
  stack: number | null;
  count: number;
  gpu_ns: number;
  process_ns: number[];
}

interface SubjectTime {
  subject: number;
  ns: number;
}

interface Grounds {
  type: string;
  count: number;
  ns: number;
  longest_start_ns: number;
  longest_ns: number;
  brick: string[];
}

interface Kernel {
  source: { summary: KernelRow; module: string | null; target: string | null; definition: Place | null };
  demangled: string;
  ptx: string | null;
  ptx_is_cut: boolean;
}

// A value that is not finite is a string.
interface Tensor {
  marker: string | null;
  dtype: string;
  shape: number[];
  count: number;
  on_device: boolean;
  skipped: string | null;
  l2: number | string | null;
  mean: number | string | null;
  min: number | string | null;
  max: number | string | null;
  nan_count: number;
  inf_count: number;
  head: (number | string)[];
}

interface FlowNode {
  id: number;
  type: string;
  name: string;
  path: string[];
  gpu_ns: number | null;
  start_ns: number | null;
  outside: string | null;
  in_place: boolean;
  reason: string | null;
}

interface FlowEdge {
  from: number;
  to: number;
  bytes: number | null;
  basis: string;
  buffer: string;
  name: string | null;
}

interface Dataflow {
  pid: number;
  step: number | null;
  nodes: FlowNode[];
  edges: FlowEdge[];
  findings: { text: string; chains: { nodes: number[] }[] }[];
  warnings: string[];
}

interface Stretch {
  start_ns: number;
  end_ns: number;
}

interface Step extends Stretch {
  index: number;
  parts: (Stretch & { host_start_ns: number; host_end_ns: number })[];
  remark: string;
  is_warm_up: boolean;
}

interface StepGroup {
  first_index: number;
  count: number;
  mean_ns: number;
  longest_index: number;
  longest_ns: number;
  is_warm_up: boolean;
  work_ns: number[];
  communication_ns: number[];
}

interface Track {
  process: number | null;
  group: string;
  label: string;
  type: string;
  lanes: number[];
}

interface Summary {
  title: string;
  report: RunReport;
  extent: string;
  is_whole: boolean;
  has_subset: boolean;
  windows: (Stretch & { label: string; is_cut: boolean })[];
  steps: Step[];
  tracks: Track[];
  subjects: Subject[];
  bricks: { parent: number; name: string; plain_name: string }[];
  shapes: { grid: number[]; block: number[]; shared_bytes: number; registers: number }[];
  kernels: Kernel[];
  frames: Place[];
  stacks: { frames: number[]; site: Site | null }[];
  sums: Sum[];
  judged: string;
  kinds: Share[];
  waits: SubjectTime[];
  grounds: Grounds[];
  step_groups: StepGroup[];
  critical_path: { step: number | null; parts: SubjectTime[] } | null;
  processes: string[];
  tensors: Tensor[];
  dataflow: Dataflow | null;
}

// What each view is given.
interface App {
  run: import("brick/run.js").Run;
  palette: import("brick/palette.js").Palette;
  address: import("brick/address.js").Address;
  // Fills the side panel, by a key of panels.js. With "", it closes.
  open(key: string): void;
  // What makes an element do that, and marks it while its panel is open.
  opens(key: string): Attributes;
  // Goes to the timeline and acts there, in a way that Back undoes.
  jump(act: (timeline: import("brick/timeline.js").Timeline) => void): void;
}

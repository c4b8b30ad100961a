// The labels: those that came with the page, under the changes that this browser keeps.

const REPEAT = new RegExp(data.file.repeat);

/** Which output and metric. The runs and outputs of a case differ by their fingerprints. */
function targetOf({ id = "", fingerprint = "", metric = "" }) {
  const name = fingerprint ? id.replace(REPEAT, "") : id;
  return JSON.stringify([name.trim(), fingerprint, metric.toLowerCase()]);
}

/** One output may be judged twice, by different metrics, and then has two labels. */
const subjectOf = (label) => targetOf(label) + label.judged_on;
const metricsOf = (output) => (output.series ?? []).map((series) => series.metric);
const speaksOf = ({ judged_on }, metric) => !judged_on || judged_on.split(" | ").includes(metric);

/** A `Label` as the cells of its row in the file. */
const asRow = ({ judged_on, setups, passed, ...texts }) => ({
  ...Object.fromEntries(Object.entries(texts).map(([name, text]) => [name, text ?? ""])),
  passed,
  judged_on: judged_on.join(" | "),
  setup: setups.join(" "),
});

const labels = {
  changes: {}, // By subject. null takes a label away.
  exported: true,
  all: [],
  byTarget: new Map(),

  read() {
    Object.assign(this, stored.get("labels"));
    this.merge();
  },

  merge() {
    const given = data.labels.map(asRow).map((label) => [subjectOf(label), label]);
    this.all = [...new Map([...given, ...Object.entries(this.changes)]).values()].filter(Boolean);
    this.byTarget = Map.groupBy(this.all, targetOf);
  },

  write(changes, exported) {
    Object.assign(this, { changes, exported });
    if (!stored.set("labels", { changes, exported })) {
      say("error", "This browser will not keep labels. Export them before you leave the page.");
    }
    this.merge();
    document.dispatchEvent(new Event("labels"));
  },

  /** This output's label, or else one for its id that has no fingerprint. */
  of(output, metric = "") {
    const fits = (label) => !label.judged_on || metricsOf(output).some((m) => speaksOf(label, m));
    const find = (fingerprint) =>
      this.byTarget.get(targetOf({ id: output.id, fingerprint, metric }))?.findLast(fits);
    return find(output.fingerprint) ?? find("");
  },

  /** `passed` is null to take the label away. */
  give(output, metric, passed, note) {
    const { id = "", fingerprint = "" } = output;
    const judged_on = metric ? "" : metricsOf(output).join(" | ");
    const spokenOf = (output.series ?? []).filter((each) => !metric || each.metric === metric);
    const setup = spokenOf.map((each) => each.setup ?? "").join(" ");
    const label = { id, passed, metric, fingerprint, note, judged_on, setup };
    const old = this.of(output, metric);
    const changes = { ...this.changes, ...(old && { [subjectOf(old)]: null }) };
    this.write({ ...changes, [subjectOf(label)]: passed === null ? null : label }, false);
  },

  /** Gives those that overturn a label that was here. */
  add(loaded) {
    const rivals = (label) =>
      (this.byTarget.get(targetOf(label)) ?? []).filter(
        (old) => !label.judged_on || label.judged_on.split(" | ").some((m) => speaksOf(old, m)),
      );
    const overturning = loaded.filter((each) =>
      rivals(each).some((old) => old.passed !== each.passed),
    );
    const gone = loaded.flatMap(rivals).map((old) => [subjectOf(old), null]);
    const come = loaded.map((label) => [subjectOf(label), label]);
    this.write({ ...this.changes, ...Object.fromEntries([...gone, ...come]) }, this.exported);
    return overturning;
  },
};

/** Of the whole output, and of each of its metrics. */
function labelsOn(output) {
  if (!output.key || !labels.all.length) return [];
  return ["", ...metricsOf(output)].map((metric) => labels.of(output, metric)).filter(Boolean);
}

/** What a person makes of the whole output, or undefined while a deciding metric has no label. */
function personsVerdict(output) {
  const whole = labels.of(output);
  const said = (output.series ?? [])
    .filter((series) => !series.advisory)
    .map(({ metric }) => labels.of(output, metric) ?? (whole && speaksOf(whole, metric) && whole));
  if (!said.length) return whole?.passed;
  return said.every(Boolean) ? said.every((label) => label.passed) : undefined;
}

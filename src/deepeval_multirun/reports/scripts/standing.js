// Which rows stand on an output of this page, by the rules of analysis/labels.py.

const SHARED_FINGERPRINTS = new Set(data.sharedFingerprints);
const NUMBERS_THAT_SHIFT = /(?<=[A-Za-z_])\d+(?=[-\]])|#[1-9]\d*(?=$| \(repeat )/g;

const seriesOf = (output) => output.series ?? [];
const metricsOf = (output) => seriesOf(output).map((series) => series.metric);

/** Names the output that a row is about. Its id counts only if its fingerprint is not enough. */
function placeOf({ id, fingerprint }) {
  const isEnough = fingerprint && !SHARED_FINGERPRINTS.has(fingerprint);
  return isEnough ? fingerprint : `${fingerprint} ${caseOf({ id, fingerprint })}`;
}

/** An output is found by its fingerprint, and by its id in a row that has none. */
function placesOf({ id, fingerprint = "" }) {
  return [...new Set([placeOf({ id, fingerprint }), placeOf({ id, fingerprint: "" })])];
}

/** Several assertions can judge one output, and then they share its place. */
const OUTPUTS_BY_PLACE = Map.groupBy(outputs, (output) => placesOf(output)[0]);

/** Finds a series by its key, or by any spelling of its name that fits no other. */
function seriesNamed(output, name) {
  const spelt = (wanted) =>
    seriesOf(output).find((series) => series.spellings.map(folded).includes(wanted));
  return spelt(folded(name.trim())) ?? (name.includes("#") ? undefined : spelt(metricIdOf(name)));
}

/** Gives the series that a row speaks of. */
function coveredBy({ metric, judged_on }, output) {
  if (!metric && !judged_on) return seriesOf(output);
  const names = metric ? [metric] : judged_on.split(" | ");
  return names.flatMap((name) => seriesNamed(output, name) ?? []);
}

const hasLapsed = (row, series) => row.setup !== "" && !setupsOf(row).includes(series.setup);

/** Says whether a row speaks of some metric of this output under that metric's criteria. */
const fits = (row, output) =>
  !seriesOf(output).length || coveredBy(row, output).some((series) => !hasLapsed(row, series));

/** Gives 0 for the case's own id, 1 if its parameters shifted, 2 if its file moved, or else 3. */
function distanceOf(row, output) {
  if (!row.fingerprint) return 0;
  const forms = (each) => {
    const place = caseOf(each).replace(NUMBERS_THAT_SHIFT, "");
    return [caseOf(each), place, place.split("::").slice(1).join("::")];
  };
  const [was, now] = [forms(row), forms(output)];
  const steps = was.findIndex((form, index) => form !== "" && form === now[index]);
  return steps < 0 ? 3 : steps;
}

/** Gives everyone's rows on the whole output, or on one `metric` of it, standing or not. */
function rowsOn(output, metric, byPlace) {
  const isOfMetric = (row) =>
    row.metric
      ? metric !== "" && seriesNamed(output, row.metric)?.metric === metric
      : metric === "" && (!row.judged_on || coveredBy(row, output).length > 0);
  const assertions = OUTPUTS_BY_PLACE.get(placesOf(output)[0]);
  const isAnothers = (row) => !fits(row, output) && assertions.some((other) => fits(row, other));
  return placesOf(output)
    .flatMap((place) => byPlace.get(place) ?? [])
    .filter((row) => isOfMetric(row) && !isAnothers(row));
}

/** Gives those that stand. A label under today's criteria comes before any under others. */
function standingOn(output, metric, byPlace) {
  const people = Map.groupBy(rowsOn(output, metric, byPlace), personOf);
  return [...people.values()].flatMap((own) => {
    const fitting = own.filter((row) => fits(row, output));
    const current = latestOf(nearestOf(fitting, output));
    return current.some(hasVerdict) ? current : latestOf(nearestOf(own, output));
  });
}

/** Keeps the rows of the nearest id under which the output is labelled or cleared. */
function nearestOf(rows, output) {
  const claims = rows.filter((row) => row.fingerprint && (hasVerdict(row) || row.at));
  const least = Math.min(...claims.map((row) => distanceOf(row, output)));
  return rows.filter((row) => distanceOf(row, output) <= least);
}

/** An export holds all these rows and not the order of their arrival, so only their times count. */
function latestOf(rows) {
  return rows.filter(
    (row) => !rows.some((other) => timeOf(other) > timeOf(row) && shareAMetric(other, row)),
  );
}

/** Gives the standing rows of a log, without those that give way to others on an output here. */
function rowsInForce(log) {
  const standing = standingRows(log);
  const byPlace = Map.groupBy(standing, placeOf);
  const onOutputs = (find) =>
    new Set(
      outputs.flatMap((output) =>
        ["", ...metricsOf(output)].flatMap((metric) => find(output, metric, byPlace)),
      ),
    );
  const [here, standingHere] = [onOutputs(rowsOn), onOutputs(standingOn)];
  return standing.filter((row) => standingHere.has(row) || !here.has(row));
}

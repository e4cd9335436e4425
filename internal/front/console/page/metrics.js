// Readings of /metrics, and the figures that come from two of them.

/** @typedef {{labels: string, value: number}} Series */

export class Reading {
  /** @type {Map<string, Series[]>} */
  #series = new Map();
  time = Date.now();

  /** @param {string} text In Prometheus's text format. */
  constructor(text) {
    for (const [, name = "", labels = "", value] of text.matchAll(/^troupe_(\w+)(\{.*\})? (\S+)$/gm)) {
      this.#series.set(name, [...this.#of(name), { labels, value: Number(value) }]);
    }
  }

  /** @param {string} name */
  #of(name) {
    return this.#series.get(name) ?? [];
  }

  /**
   * @param {string} name
   * @param {string} label Such as `outcome="failed"`, to add up only the series that have it.
   */
  sum(name, label = "") {
    return this.#of(name).reduce((sum, s) => (s.labels.includes(label) ? sum + s.value : sum), 0);
  }

  /**
   * Returns a counter's rise in a minute. Across a restart of the host it is unknown.
   * @param {Reading} before
   * @param {string} name
   */
  perMinute(before, name, label = "") {
    const rise = this.sum(name, label) - before.sum(name, label);
    return rise < 0 ? Number.NaN : (rise * 60_000) / (this.time - before.time);
  }

  /**
   * Estimates a quantile of the values that a histogram has recorded since before. With none, it is NaN.
   * @param {Reading} before
   * @param {string} name
   * @param {number} q
   */
  quantile(before, name, q) {
    /** @type {(le: string) => number} */
    const upTo = (le) => this.sum(`${name}_bucket`, `le="${le}"`) - before.sum(`${name}_bucket`, `le="${le}"`);
    const rank = q * upTo("+Inf");
    if (!(rank > 0)) return Number.NaN;
    const bounds = new Set(this.#of(`${name}_bucket`).flatMap((s) => /le="(\d[^"]*)"\}$/.exec(s.labels)?.[1] ?? []));
    let floor = 0;
    let below = 0;
    for (const le of bounds) {
      const within = upTo(le);
      if (within >= rank) return floor + ((Number(le) - floor) * (rank - below)) / (within - below);
      floor = Number(le);
      below = within;
    }
    return floor;
  }
}

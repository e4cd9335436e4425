// The user's hosts and sessions, kept up to date from the relay's system events.

/** @import { Link } from "./link.js" */

/**
 * @typedef {{id: string, status: string, title: string, connectionId: string, gitBranch?: string, parentSessionId?: string}} Claim
 * @typedef {{connectionId: string, name?: string, projectName?: string}} Host
 */

const defaultTitle = /^((New|Child) session - \d{4}-.*Z)?$/;

/** @param {string} [title] */
export const titleOf = (title = "") => (defaultTitle.test(title) ? "New session" : title);

export class Roster {
  /** Whether the first list of hosts has been loaded. */
  known = false;
  /** @type {Map<string, Host>} */
  hosts = new Map();
  /** @type {Map<string, Claim>} Root sessions, in their hosts' order. */
  sessions = new Map();
  /** @type {Set<string>} Hosts whose names have been requested. Some hosts have no name. */
  #described = new Set();
  /** Numbers the requests for names, so that only the latest response is used. */
  #latestRequest = 0;
  #link;
  #changed;

  /**
   * @param {Link} link
   * @param {() => void} changed
   */
  constructor(link, changed) {
    this.#link = link;
    this.#changed = changed;
  }

  /** @type {(event: string, data: any) => void} */
  apply(event, data) {
    const id = data.connectionId;
    if (event === "sessions.list") {
      this.sessions.clear();
      this.#add(data.sessions);
      this.#describeHosts();
    } else if (event === "cli.connected") {
      this.#described.delete(id);
    } else if (event === "sessions.heartbeat") {
      this.#removeSessionsOf(id);
      this.#add(data.sessions);
      if (!this.hosts.has(id)) this.hosts.set(id, { connectionId: id });
      if (!this.#described.has(id)) this.#describeHosts();
      this.#described.add(id);
    } else if (event === "cli.disconnected") {
      this.#removeSessionsOf(id);
      this.hosts.delete(id);
      this.#described.delete(id);
      this.#describeHosts(); // A response in flight may still list this host.
    } else if (event === "session.updated") {
      this.amend(data.session.sessionId, { title: data.session.title });
    }
    this.#changed();
  }

  /**
   * Changes a session until its host's next heartbeat.
   * @type {(id: string, change: Partial<Claim>) => void}
   */
  amend(id, change) {
    const claim = this.sessions.get(id);
    if (claim) this.sessions.set(id, { ...claim, ...change });
  }

  /** @param {Claim[]} claims */
  #add(claims) {
    for (const claim of claims) if (!claim.parentSessionId) this.sessions.set(claim.id, claim);
  }

  /** @param {string} connectionId */
  #removeSessionsOf(connectionId) {
    for (const claim of this.sessions.values()) if (claim.connectionId === connectionId) this.sessions.delete(claim.id);
  }

  async #describeHosts() {
    this.#latestRequest++;
    const request = this.#latestRequest;
    /** @type {{instances: Host[]} | undefined} */
    const reply = await this.#link.call("instances/active").catch(() => undefined);
    if (request !== this.#latestRequest) return;
    if (reply) this.hosts = new Map(reply.instances.map((host) => [host.connectionId, host]));
    else this.#described.clear(); // The next heartbeat asks again.
    for (const { connectionId } of this.sessions.values()) {
      if (!this.hosts.has(connectionId)) this.hosts.set(connectionId, { connectionId });
    }
    this.known = true;
    this.#changed();
  }
}

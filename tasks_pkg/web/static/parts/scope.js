// Says which jobs are chosen. Runs and Compare share this, so a search carries over between them.
import { address, listParam, param } from "../core/address.js";
import { h } from "../core/dom.js";
import { live } from "../core/live.js";
import { menu, searchBox } from "./controls.js";

const AFRESH = { page: "", selected: "" };

const STATUSES = [
  ["", "any"],
  ["running,stopping", "running"],
  ["queued", "queued"],
  ["completed", "completed"],
  ["failed", "failed"],
  ["stopped", "stopped"],
  ["created", "draft"],
];

/** Return the API's parameters for the jobs that the address chooses. */
export function scope() {
  const [search, batch, owner] = [param("search"), param("batch"), param("owner")];
  return { search, status: listParam("status"), batch, owner, over: listParam("over") };
}

/** A job's new values may bring it into a search or onto a sorted page, so those are polled. */
export function scopePeriodMs() {
  return param("search") || param("sort") ? 2000 : undefined;
}

export function scopeLink(path, more = {}) {
  return address(path, { ...scope(), ...more });
}

/** `params` are those by which the jobs differ, and so can be grouped. */
export function scopeControls(params, ...more) {
  const example = "Search:  acc>0.9 lr=0.1 tag=paper";
  const overChoices = [["", "nothing"], ...params.map((name) => [name, name])];
  return h(
    "div.toolbar",
    searchBox("search", "Search jobs", example, AFRESH),
    menu("status", "Status", STATUSES, AFRESH),
    ownerMenu(),
    menu("over", "Group over", overChoices, { ...AFRESH, sort: "", columns: "", hide: "" }),
    more,
  );
}

/** A pool that only one person uses needs no such menu. */
function ownerMenu() {
  const { owners = [], you } = live("/sharing").data ?? {};
  const others = owners.map(({ name }) => name).filter((name) => name && name !== you);
  const choices = [["", "anyone"], [you, `mine (${you})`], ...others.sort().map((it) => [it, it])];
  return you && (others.length > 0 || param("owner")) && menu("owner", "Owner", choices, AFRESH);
}

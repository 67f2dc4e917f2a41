import assert from "assert";
import { afterAll, expect } from "vitest";
import channel from "./channel.cjs";

afterAll(() => {
  channel.canaries(assert, expect);
  if (globalThis.expect && globalThis.expect !== expect) channel.canaries(assert, globalThis.expect);
});

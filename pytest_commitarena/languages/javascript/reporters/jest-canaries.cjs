"use strict";
// The globals may be turned off. Only old versions, which always have them, lack this module.
const own = typeof afterAll === "function" ? { jest, afterAll, expect } : require("@jest/globals");
const { canaries } = own.jest.requireActual("./channel.cjs");
const assert = own.jest.requireActual("assert");

own.afterAll(() => canaries(assert, typeof expect === "function" ? expect : own.expect));

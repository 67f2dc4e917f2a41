"use strict";
const { canaries } = jest.requireActual("./channel.cjs");
const assert = jest.requireActual("assert");

if (typeof afterAll === "function") afterAll(() => canaries(assert, expect));

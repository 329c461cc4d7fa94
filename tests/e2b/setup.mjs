// What the tests of the SDK have: a release of it, and a daemon that tests/test_e2b.py has started.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { test } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';

// Without these it would call public hosts.
for (const name of ['E2B_API_URL', 'E2B_SANDBOX_URL']) {
  assert.equal(new URL(process.env[name]).hostname, '127.0.0.1');
}

export const isNewest = process.env.SDK === 'e2b';
export const sdk = await import(`../../node_modules/${process.env.SDK}/dist/index.mjs`);
export const { Sandbox } = sdk;
export { assert, sleep };

export function jobfs(...words) {
  return execFileSync('jobfs', words, { encoding: 'utf8', stdio: 'pipe' }).trim();
}

export const recordOf = (box) => JSON.parse(jobfs('show', box.sandboxId, '--json'));
export const filesOf = (box) => `${jobfs('mount')}/jobs/${box.sandboxId}/artifacts`;
export const output = async (box, ...rest) => (await box.commands.run(...rest)).stdout.trim();

export function withSandbox(name, body, options = {}) {
  test(name, async () => {
    const box = await Sandbox.create(options.template ?? 'base', options);
    try {
      await body(box);
    } finally {
      await box.kill();
    }
  });
}

export async function until(condition) {
  for (let tries = 0; !(await condition()); tries++) {
    assert.ok(tries < 1500, `never came true: ${condition}`);
    await sleep(20);
  }
}

export async function fails(promise, kind, pattern = /./) {
  await assert.rejects(promise, (error) => {
    assert.ok(error instanceof kind, `${error.name}, not ${kind.name}: ${error.message}`);
    assert.match(error.message, pattern);
    return true;
  });
}

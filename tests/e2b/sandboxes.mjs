import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { test } from 'node:test';

import {
  assert, fails, filesOf, isNewest, jobfs, output, recordOf, Sandbox, sdk, sleep, until,
  withSandbox,
} from './setup.mjs';

const secondsLeft = async (box) => ((await box.getInfo()).endAt - Date.now()) / 1000;
const newKey = (tenant) => JSON.parse(jobfs('key', 'create', '--tenant', tenant, '--json'));

async function listed(query, more = {}) {
  const ids = [];
  for (const pages = Sandbox.list({ query, ...more }); pages.hasNext;) {
    ids.push(...(await pages.nextItems()).map((info) => info.sandboxId));
  }
  return ids;
}

withSandbox('a sandbox is a job, whose files outlive it', async (box) => {
  assert.match(box.sandboxId, /^[0-9a-f]{32}$/);
  assert.equal(await output(box, 'echo $COLOUR | tee kept.txt'), 'red');
  const info = await box.getInfo();
  assert.deepEqual([info.state, info.templateId, info.metadata], ['running', 'base', { a: 'b' }]);
  assert.deepEqual(recordOf(box).labels, { a: 'b' });
  assert.equal(await box.isRunning(), true);

  assert.equal(await Sandbox.kill(box.sandboxId), true);
  assert.equal(await Sandbox.kill(box.sandboxId), false);
  assert.equal(await box.isRunning(), false);
  assert.deepEqual([recordOf(box).status, recordOf(box).end_reason], ['success', 'finished']);
  assert.equal(readFileSync(`${filesOf(box)}/kept.txt`, 'utf8'), 'red\n');
  await fails(box.files.read('kept.txt'), sdk.TimeoutError, /was killed.*jobs\/\d+-.*\/artifacts/);
  await fails(Sandbox.connect(box.sandboxId), sdk.NotFoundError);
}, { metadata: { a: 'b' }, envs: { COLOUR: 'red' } });

withSandbox('an expired one says where its files are', async (box) => {
  await box.files.write('kept.txt', 'kept');
  const running = await box.commands.run('sleep 100', { background: true });
  await box.setTimeout(1000);
  await fails(running.wait(), sdk.TimeoutError, /expired/);
  const { job_id: id, end_reason: reason } = recordOf(box);
  assert.equal(reason, 'timeout');
  await fails(box.files.list('.'), isNewest ? sdk.SandboxNotRunningError : sdk.TimeoutError,
    new RegExp(`expired.*jobs/${id}/artifacts`));
  await fails(box.commands.run('true'), isNewest ? sdk.SandboxNotRunningError : sdk.NotFoundError,
    isNewest ? /expired.*artifacts/ : /not running/);
  await fails(box.getInfo(), sdk.NotFoundError);
  assert.equal(readFileSync(`${filesOf(box)}/kept.txt`, 'utf8'), 'kept');
});

withSandbox('a lifetime can be set either way, and connecting only lengthens it', async (box) => {
  const isAbout = async (seconds) => {
    const left = await secondsLeft(box);
    assert.ok(left <= seconds && left > seconds - 60, `${left} s, not ${seconds}`);
  };
  await isAbout(500);
  await Sandbox.connect(box.sandboxId, { timeoutMs: 100_000 });
  await isAbout(500);
  await Sandbox.connect(box.sandboxId, { timeoutMs: 900_000 });
  await isAbout(900);
  await box.setTimeout(200_000);
  await isAbout(200);
  await fails(box.setTimeout(86_401_000), sdk.SandboxError, /86400/);
  await fails(Sandbox.create({ timeoutMs: 86_401_000 }), sdk.SandboxError, /86400/);
}, { timeoutMs: 500_000 });

withSandbox("its policy's timeout is a ceiling", async (box) => {
  assert.ok(await secondsLeft(box) <= 120);
  assert.equal((await box.getInfo()).templateId, 'brief');
}, { template: 'brief', timeoutMs: 900_000 });

test('a template that there is not is named', async () => {
  await fails(Sandbox.create('nope'), sdk.SandboxError, /nope.*brief/);
});

test('sandboxes are listed by metadata and state, in pages', async () => {
  const odd = { 'odd key&=%': 'é +%20&=' };
  const boxes = [];
  for (let number = 0; number < 5; number++) {
    boxes.unshift(await Sandbox.create({ metadata: { ...odd, even: String(number % 2 === 0) } }));
  }
  const ids = boxes.map((box) => box.sandboxId);
  await boxes[1].pause();
  assert.deepEqual(await listed({ metadata: odd }, { limit: 2 }), ids);
  assert.deepEqual(await listed({ metadata: { ...odd, even: 'false' } }), [ids[1], ids[3]]);
  assert.deepEqual(await listed({ state: ['paused'] }), [ids[1]]);
  assert.deepEqual(await listed({ state: ['running'] }), ids.toSpliced(1, 1));
  assert.deepEqual(await listed({ metadata: { even: 'never' } }), []);
  await Promise.all(boxes.map((box) => box.kill()));
  assert.deepEqual(await listed({}), []);
});

withSandbox('a pause stops every process until it is connected to', async (box) => {
  const ticks = () => readFileSync(`${filesOf(box)}/ticks`).length;
  await box.commands.run('touch ticks; (setsid sh -c "while echo >> ticks; do :; done" &)');
  const stopped = await output(box, 'sleep 100 >&- 2>&- & kill -STOP $!; echo $!');
  await until(() => ticks() > 0);
  assert.equal(await box.pause(), true);
  assert.equal(await box.pause(), false);
  assert.deepEqual([(await box.getInfo()).state, recordOf(box).paused], ['paused', true]);
  assert.equal(await box.isRunning(), false);
  await fails(box.files.read('ticks'), sdk.TimeoutError, /paused/);
  assert.throws(() => jobfs('exec', box.sandboxId, '--', 'true'), /is paused/);
  const before = ticks();
  await sleep(200);
  assert.equal(ticks(), before);

  const again = await Sandbox.connect(box.sandboxId);
  await until(() => ticks() > before);
  assert.equal(recordOf(box).paused, false);
  assert.match(await output(again, `grep State /proc/${stopped}/status`), /stopped/);
  assert.equal(await output(box, 'echo the old handle'), 'the old handle');
});

withSandbox("a pause doesn't take a terminal from the program in its foreground", async (box) => {
  let screen = '';
  const shell = await box.pty.create({
    cols: 80, rows: 24, onData: (bytes) => { screen += Buffer.from(bytes); },
  });
  await box.pty.sendInput(shell.pid, Buffer.from('sh -c "echo re\\$((1+1))dy; exec tr a-z A-Z"\n'));
  await until(() => screen.includes('re2dy'));
  for (let round = 0; round < 10; round++) {
    await box.pause();
    await box.connect();
  }
  await box.pty.sendInput(shell.pid, Buffer.from('loud\n'));
  await until(() => /LOUD|not found/.test(screen));
  assert.doesNotMatch(screen, /Stopped|not found/);
  await shell.disconnect();
});

withSandbox('a paused one can be killed, and keeps what was open', async (box) => {
  await box.commands.run('exec 3> open; echo so far >&3; sleep 100 >&- 2>&- &');
  await box.pause();
  assert.equal(await Sandbox.kill(box.sandboxId), true);
  assert.equal(recordOf(box).paused, false);
  assert.equal(readFileSync(`${filesOf(box)}/open`, 'utf8'), 'so far\n');
});

withSandbox("another tenant's sandbox is one that doesn't exist", async (box) => {
  const other = { apiKey: newKey('other').key };
  await fails(Sandbox.connect(box.sandboxId, other), sdk.NotFoundError);
  assert.equal(await Sandbox.kill(box.sandboxId, other), false);
  assert.deepEqual(await listed({}, other), []);
  assert.equal(await box.isRunning(), true);
});

withSandbox('a dead key fails to authenticate, and so does what it had opened', async (box) => {
  const { key: apiKey, key_id: id } = newKey('default');
  const revocable = await Sandbox.connect(box.sandboxId, { apiKey });
  const url = await revocable.downloadUrl('/etc/passwd');
  const running = await revocable.commands.run('sleep 100', { background: true });
  const ended = assert.rejects(running.wait());
  jobfs('key', 'revoke', id);
  await ended;
  await fails(Sandbox.create({ apiKey }), sdk.AuthenticationError);
  await fails(revocable.commands.run('true'), sdk.AuthenticationError);
  await fails(revocable.files.read('/etc/passwd'), sdk.AuthenticationError);
  assert.equal((await fetch(url)).status, 401);
  assert.equal(await output(box, 'echo ours'), 'ours');
});

withSandbox('what is not offered is an error', async (box) => {
  await fails(box.getMetrics(), sdk.SandboxError, /doesn't offer/);
  await fails(box.createSnapshot(), sdk.SandboxError, /doesn't offer/);
  await fails(Sandbox.create({ network: { denyOut: ['192.0.2.0/24'] } }), sdk.SandboxError,
    /network.*doesn't offer/);
  await fails(Sandbox.create({ lifecycle: { onTimeout: 'pause' } }), sdk.SandboxError,
    /autoPause.*doesn't offer/);
});

withSandbox('getHost() names a port of it', async (box) => {
  await box.files.write('index.html', 'served');
  const server = await box.commands.run('python3 -m http.server 3000', { background: true });
  const url = `http://${box.getHost(3000)}`;
  assert.equal(url, jobfs('port', box.sandboxId, '3000'));
  await until(() => execFileSync('curl', ['-s', url], { encoding: 'utf8' }) === 'served');
  await server.disconnect();
});

withSandbox('without public traffic, a port needs the traffic token', async (box) => {
  await box.files.write('index.html', 'served');
  const server = await box.commands.run('python3 -m http.server 3000', { background: true });
  const open = (...more) => execFileSync('curl', ['-s', ...more, `http://${box.getHost(3000)}`],
    { encoding: 'utf8' });
  const header = `e2b-traffic-access-token: ${box.trafficAccessToken}`;
  await until(() => open('-H', header) === 'served');
  assert.equal(open('-o', '/dev/null', '-w', '%{http_code}'), '403');
  assert.equal((await Sandbox.connect(box.sandboxId)).trafficAccessToken, box.trafficAccessToken);
  assert.equal((await box.getInfo()).network.allowPublicTraffic, false);
  await server.disconnect();
}, {
  network: { allowPublicTraffic: false, allowOut: [], denyOut: [], rules: {} },
  lifecycle: { onTimeout: 'kill', autoResume: false },
  secure: false,
});

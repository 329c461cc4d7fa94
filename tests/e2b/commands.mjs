import { readFileSync } from 'node:fs';

import { assert, fails, filesOf, output, sdk, until, withSandbox } from './setup.mjs';

const pids = async (box) => (await box.commands.list()).map((process) => process.pid);

withSandbox('a command runs as user, at home, in the artifacts', async (box) => {
  assert.equal(await output(box, 'echo $(whoami) $USER $HOME ~user $(pwd -P) $(umask)'),
    'user user /home/user /home/user /home/user 0022');
  await box.commands.run('echo hello > a; ln -s $PWD/a b; cmp a /artifacts/b');
  assert.equal(readFileSync(`${filesOf(box)}/b`, 'utf8'), 'hello\n');
});

withSandbox('it has its variables and its directory', async (box) => {
  assert.equal(await output(box, 'echo $A $B; pwd', { envs: { B: 'own' }, cwd: '/tmp' }),
    'one own\n/tmp');
  await fails(box.commands.run('true', { cwd: 'nope' }), sdk.InvalidArgumentError, /cwd.*nope/);
  assert.equal(await box.files.exists('nope'), false);
}, { envs: { A: 'one', B: 'two' } });

withSandbox('a failure has its code and both streams', async (box) => {
  const failure = await box.commands.run('echo out; echo err >&2; exit 3').catch((error) => error);
  assert.ok(failure instanceof sdk.CommandExitError);
  assert.deepEqual([failure.exitCode, failure.stdout, failure.stderr], [3, 'out\n', 'err\n']);
  await fails(box.commands.run('kill -TERM $$'), sdk.CommandExitError, /143/);
  await fails(box.commands.run('nope'), sdk.CommandExitError, /127/);
});

withSandbox('output comes as it is written, and stdin goes in', async (box) => {
  let seen = '';
  const echo = await box.commands.run('echo $$; cat', {
    background: true, stdin: true, onStdout: (text) => { seen += text; },
  });
  await box.commands.sendStdin(echo.pid, 'é\n');
  await until(() => seen === `${echo.pid}\né\n`);
  await box.commands.closeStdin(echo.pid);
  assert.equal((await echo.wait()).exitCode, 0);
  assert.equal(await output(box, 'cat; echo no stdin'), 'no stdin');
  await fails(box.commands.sendStdin(echo.pid, 'late'), sdk.NotFoundError);
});

withSandbox('large output arrives whole and in order', async (box) => {
  const expected = Array.from({ length: 500_000 }, (_, index) => index + 1).join('\n');
  assert.ok(await output(box, 'seq 500000') === expected);
});

withSandbox('many run at once', async (box) => {
  const numbers = Array.from({ length: 30 }, (_, index) => String(index));
  assert.deepEqual(await Promise.all(numbers.map((each) => output(box, `echo ${each}`))), numbers);
});

withSandbox('one in the background is listed, and killed with all it started', async (box) => {
  const running = await box.commands.run('setsid sleep 100 & echo $! > pid; wait', {
    background: true, envs: { A: 'b' },
  });
  const [{ pid, cmd, envs }] = await box.commands.list();
  assert.deepEqual([pid, cmd, envs], [running.pid, '/bin/bash', { A: 'b' }]);
  await until(async () => await box.files.exists('pid') && await box.files.read('pid'));
  assert.equal(await running.kill(), true);
  await fails(running.wait(), sdk.CommandExitError, /137/);
  assert.deepEqual(await pids(box), []);
  assert.equal(await box.commands.kill(running.pid), false);
  await box.commands.run('test ! -e /proc/$(cat pid)');
});

withSandbox('one that was left runs on, and can be come back to', async (box) => {
  const left = await box.commands.run('seq 300000; touch unheard; read word; echo $word', {
    background: true, stdin: true,
  });
  await left.disconnect();
  await until(() => box.files.exists('unheard'));
  const again = await box.commands.connect(left.pid);
  await box.commands.sendStdin(left.pid, 'back\n');
  assert.match((await again.wait()).stdout, /back\n$/);
  await fails(box.commands.connect(left.pid), sdk.NotFoundError);
});

withSandbox('a timeout kills the command, and not the sandbox', async (box) => {
  await fails(box.commands.run('sleep 100', { timeoutMs: 500 }), sdk.TimeoutError);
  await until(async () => (await pids(box)).length === 0);
  assert.equal(await output(box, 'echo alive'), 'alive');
});

withSandbox('what a command leaves behind holds nothing up', async (box) => {
  const pid = await output(box, 'sleep 100 & echo $!');
  await box.commands.run(`kill -0 ${pid}`);
});

withSandbox('output that goes through a child is not lost', async (box) => {
  for (let round = 0; round < 10; round++) {
    assert.equal(await output(box, 'exec > >(tee log) 2>&1; echo hello'), 'hello');
  }
});

withSandbox('a terminal takes keys and a new size', async (box) => {
  let screen = '';
  const shell = await box.pty.create({
    cols: 80, rows: 24, onData: (bytes) => { screen += Buffer.from(bytes); },
  });
  const type = (text) => box.pty.sendInput(shell.pid, Buffer.from(text));
  await type('stty size\n');
  await until(() => screen.includes('24 80'));
  await box.pty.resize(shell.pid, { cols: 132, rows: 50 });
  await type('stty size; exit 5\n');
  await fails(shell.wait(), sdk.CommandExitError, /5/);
  assert.match(screen, /50 132/);

  const other = await box.pty.create({ cols: 80, rows: 24, onData() {} });
  assert.equal(await box.pty.kill(other.pid), true);
  await fails(other.wait(), sdk.CommandExitError);
});

withSandbox('root is root in name, and can do no more than user', async (box) => {
  const root = { user: 'root' };
  assert.equal(await output(box, 'echo $(id -u) $(whoami) $HOME $PWD', root), '0 root /root /root');
  assert.equal(await output(box, 'grep ^Cap /proc/self/status | cut -f2 | uniq', root),
    '0000000000000000');
  await box.commands.run('echo kept > /home/user/by-root; touch /root/scratch', root);
  assert.equal(readFileSync(`${filesOf(box)}/by-root`, 'utf8'), 'kept\n');
  for (const forbidden of ['touch /usr/x', 'touch /etc/x', 'unshare -n true', 'unshare -U true',
    'mount -t tmpfs none /tmp', 'hostname x', 'chown 1 /root/scratch', 'cat /proc/1/environ']) {
    await fails(box.commands.run(forbidden, root), sdk.CommandExitError, /status (1|32)\b/);
  }
  await fails(box.commands.run('true', { user: 'nope' }), sdk.AuthenticationError, /nope/);
});

withSandbox("no command can join root's namespace, and have capabilities there", async (box) => {
  const { pid } = await box.commands.run('touch /tmp/up; sleep 9; :', {
    user: 'root', background: true,
  });
  await until(() => box.files.exists('/tmp/up'));
  const failure = await box.commands.run(`nsenter -U -t ${pid} --preserve-credentials true`)
    .catch((error) => error);
  assert.match(failure.stderr, /not permitted|denied/);
});

withSandbox('root and user share one limit on processes', async (box) => {
  const forks = `exec python3 -c '
import os, time
count = 0
try:
    while count < 100:
        if not os.fork():
            os.close(1); os.close(2); time.sleep(100); os._exit(0)
        count += 1
except OSError:
    print(count)'`;
  await box.commands.run('for n in {1..10}; do sleep 100 >&- 2>&- & done');
  assert.equal(await output(box, forks, { user: 'root' }), '19');
}, { template: 'brief' });

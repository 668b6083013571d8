const role = import(`../roles/${process.argv[2]}.js`);

function cpuMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

process.on('message', async ({ id, name, args }) => {
  try {
    process.send({ id, result: await { cpuMs, ...(await role) }[name](...args) });
  } catch (error) {
    process.send({ id, error: error.stack });
  }
});
process.on('disconnect', () => process.exit());

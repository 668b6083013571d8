const { run } = await import(`../../lab/stress/${process.argv[2]}.js`);
console.log(JSON.stringify(await run({ small: true })));

name: Registry
safemethods: [getRelay, listRelays]

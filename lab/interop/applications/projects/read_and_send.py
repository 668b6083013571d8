import asyncio
import json
import os

from web3 import AsyncWeb3, HTTPProvider, Web3, WebSocketProvider
from web3.middleware import SignAndSendRawMiddlewareBuilder

GATEWAY, TICKER = os.environ["GATEWAY"], Web3.to_checksum_address(os.environ["TICKER"])

w3 = Web3(HTTPProvider(GATEWAY))
assert w3.is_connected()
account = w3.eth.account.from_key(os.environ["KEY"])
w3.middleware_onion.inject(SignAndSendRawMiddlewareBuilder.build(account), layer=0)


def place_of(log):
    hashes = [log[name].to_0x_hex() for name in ("blockHash", "transactionHash")]
    return ",".join([*hashes, str(log["logIndex"]), str(int.from_bytes(log["data"], "big"))])


async def send_and_hear():
    async with AsyncWeb3(WebSocketProvider(GATEWAY.replace("http", "ws"))) as socket:
        await socket.eth.subscribe("newHeads")
        sent = w3.eth.send_transaction({"from": account.address, "to": TICKER, "data": (2).to_bytes(32, "big")})
        number = w3.eth.wait_for_transaction_receipt(sent)["blockNumber"]
        async for message in socket.socket.process_subscriptions():
            if message["result"]["number"] == number:
                return {"sent": sent.to_0x_hex(), "announced": message["result"]["hash"].to_0x_hex()}


logs = w3.eth.get_logs({"address": TICKER, "fromBlock": 27, "toBlock": 29})
read = {"oldBlock": w3.eth.get_block(3)["hash"].to_0x_hex(), "places": [place_of(log) for log in logs]}
print(json.dumps({**read, **asyncio.run(send_and_hear())}))

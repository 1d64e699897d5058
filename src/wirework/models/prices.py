"""What a call cost, from the prices that ship with genai-prices. Nothing is fetched."""

from wirework.models.call import Tokens
from wirework.models.endpoints import BUILT_IN, Endpoint
from wirework.models.imports import import_off_loop

_unpriced: set[tuple[str, str, str]] = set()


async def cost_of(endpoint: Endpoint, name: str, tokens: Tokens | None) -> float | None:
    if endpoint.provider == "ollama":
        return None if name.endswith("cloud") or endpoint.is_at("ollama.com") else 0.0
    model = (endpoint.provider, endpoint.url, name)
    if tokens is None or model in _unpriced:
        return None
    prices = await import_off_loop("genai_prices", "genai_prices.data")
    usage = prices.Usage(
        input_tokens=tokens.prompt,
        output_tokens=tokens.completion,
        cache_read_tokens=tokens.cache_read or None,
        cache_write_tokens=tokens.cache_write or None,
    )
    # The address tells who sells the model; behind a proxy, the built-in provider's name does.
    sellers = [{"provider_api_url": endpoint.address}]
    sellers += [{"provider_id": endpoint.provider}] if endpoint.provider in BUILT_IN else []
    for seller in sellers:
        try:
            return float(prices.calc_price(usage, name, **seller).total_price)
        except LookupError:
            continue
        except ValueError:  # The server's counts contradict each other.
            return None
    _unpriced.add(model)
    return None

"""A FastMCP server as people write them, with pydantic and pandas. It knows nothing of toolcrib."""

import pandas as pd
from fastmcp import FastMCP
from pydantic import BaseModel, Field

server = FastMCP("sales")


class Query(BaseModel):
    path: str = Field(description="A CSV file with the columns region and amount.")
    least: float = Field(0, ge=0, description="Smaller sales are left out.")


class Totals(BaseModel):
    by_region: dict[str, float]


@server.tool
def totals(query: Query) -> Totals:
    """Adds up the sales of each region."""
    sales = pd.read_csv(query.path)
    counted = sales[sales.amount >= query.least]
    return Totals(by_region=counted.groupby("region").amount.sum().to_dict())


server.run()

#!/bin/sh
# One cycle: a report on an experiment, assignments with a holdout, and the campaign's review.
# Python only simulates the data that a real shop would have.
set -eu

python - <<'PYTHON'
from report_builder import demo_campaign

features = ["customer", "days_inactive", "past_orders", "channel", "member"]
demo_campaign(60_000)[[*features, "offer", "purchase"]].to_csv("test.csv", index=False)
demo_campaign(60_000, seed=1)[features].to_csv("customers.csv", index=False)
PYTHON

causal-report build test.csv --treatment offer --control 'No offer' --outcome purchase \
    --features days_inactive,past_orders,channel,member --fit \
    --value 60 --cost Discount=0.1 --cost Reminder=0.5 --cost-per-outcome Discount=10 -o report.html

causal-report assign report.html customers.csv --id customer --fitted-on test.csv \
    --holdout 20% -o campaign.csv

python - <<'PYTHON'
import numpy as np
import pandas as pd

rows = pd.read_csv("customers.csv").merge(pd.read_csv("campaign.csv"))
discount = 0.13 / (1 + np.exp((100 - rows.days_inactive) / 25)) + 0.02 * ~rows.member - 0.01
reminder = 0.02 + 0.05 * (rows.channel == "app") - 0.08 * (rows.member & (rows.channel == "store"))
probability = 0.2 + discount * (rows.treatment == "Discount") + reminder * (rows.treatment == "Reminder")
buyers = rows[np.random.default_rng(0).random(len(rows)) < probability]
buyers[["customer"]].assign(purchase=1).to_csv("orders.csv", index=False)
PYTHON

causal-report review report.html campaign.csv orders.csv --id customer --absent-means 0
causal-report verify review.html orders.csv --list campaign.csv

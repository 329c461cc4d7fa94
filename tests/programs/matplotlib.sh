# shellcheck shell=bash
# Packages: python3-matplotlib python3-pandas
python3 - <<'END'
import pandas
table = pandas.DataFrame({"item": list("abab"), "price": [1, 2, 3, 5]}).groupby("item").mean()
table.plot.bar(title="Prices").figure.savefig("chart.png")
print(table.to_csv())
END
sha256sum chart.png

from basket import Basket

Basket().add("tea")
assert Basket().items == [], "a new basket is not empty"
assert Basket(["milk"]).items == ["milk"]
print("ok")

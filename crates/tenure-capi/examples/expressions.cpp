#include <cstdio>
#include <tenure.hpp>

struct Expression {
    virtual long value() const = 0;
};

struct Number : Expression {
    long number;
    using Fields = tenure::Fields<>;

    explicit Number(long n) : number(n) {}
    long value() const override { return number; }
};

struct Sum : Expression {
    tenure::Field<Expression> left, right;
    using Fields = tenure::Fields<&Sum::left, &Sum::right>;

    Sum(Expression *a, Expression *b) : left(a), right(b) {}
    long value() const override { return left->value() + right->value(); }
};

int main(int argc, char *argv[]) {
    tenure::Heap heap({argv + 1, argv + argc});
    tenure::Mutator mutator(heap);

    tenure::Root<Sum> sum = tenure::make<Sum>(tenure::make<Number>(0), tenure::make<Number>(0));
    for (long i = 1; i <= 1000000; i++) {
        sum->right = tenure::make<Number>(i); // Objects may move in make. The assignment runs the barrier.
        if (i % 1000 == 0) sum = tenure::make<Sum>(sum, tenure::make<Number>(0));
    }
    std::printf("%ld\n", sum->value());
}

import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Repartitioned;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;
import org.apache.kafka.streams.state.Stores;

/** The ingest job on Kafka Streams: java Peer BROKER TOPIC. It prints the number of samples done. */
public class Peer {
    static final int BUCKETS = 176, MINUTES = 60;
    static final ObjectReader JSON = new ObjectMapper()
            .enable(DeserializationFeature.ACCEPT_SINGLE_VALUE_AS_ARRAY).readerFor(Samples.class);
    static volatile long done;

    /** One sample, or columns of them. */
    public static class Samples {
        public String[] namespace, pod, container, workload;
        public double[] time, cpu, memory;
    }

    static List<KeyValue<String, byte[]>> bySeries(byte[] record) {
        List<KeyValue<String, byte[]>> rows = new ArrayList<>();
        try {
            Samples s = JSON.readValue(record);
            for (int i = 0; i < s.pod.length; i++) {
                double time = s.time[i % s.time.length];
                if (s.cpu[i] >= 0 && s.memory[i] >= 0 && time > 0) {
                    byte[] value = ByteBuffer.allocate(16).putDouble(time)
                            .putFloat((float) s.cpu[i]).putFloat((float) s.memory[i]).array();
                    rows.add(KeyValue.pair(s.namespace[i] + "/" + s.workload[i] + "/" + s.container[i], value));
                }
            }
        } catch (IOException e) {
            rows.clear();
        }
        return rows;
    }

    /** Two decaying histograms and an hour of one-minute sums for each series. */
    static class Windows implements Processor<String, byte[], Void, Void> {
        KeyValueStore<String, byte[]> store;

        public void init(ProcessorContext<Void, Void> context) {
            store = context.getStateStore("windows");
        }

        public void process(Record<String, byte[]> record) {
            ByteBuffer sample = ByteBuffer.wrap(record.value());
            double time = sample.getDouble(), cpu = sample.getFloat(), memory = sample.getFloat();
            byte[] stored = store.get(record.key());
            ByteBuffer state = ByteBuffer.wrap(stored == null ? new byte[8 * (BUCKETS + MINUTES)] : stored);
            double weight = Math.pow(2, time % 864_000 / 86_400);
            add(state, bucket(cpu / 0.01), weight);
            add(state, BUCKETS + bucket(memory / 1e7), weight);
            int minute = 2 * BUCKETS + 2 * (int) (time / 60 % MINUTES);
            add(state, minute, cpu);
            add(state, minute + 1, memory);
            store.put(record.key(), state.array());
            done++;
        }

        static int bucket(double widths) {
            return Math.min((int) (Math.log1p(widths * 0.05) / Math.log(1.05)), BUCKETS - 1);
        }

        static void add(ByteBuffer state, int index, double amount) {
            state.putFloat(4 * index, state.getFloat(4 * index) + (float) amount);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        StreamsBuilder builder = new StreamsBuilder();
        builder.addStateStore(Stores.keyValueStoreBuilder(
                Stores.inMemoryKeyValueStore("windows"), Serdes.String(), Serdes.ByteArray()).withCachingEnabled());
        builder.stream(arguments[1], Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
                .flatMap((key, value) -> bySeries(value))
                .repartition(Repartitioned.with(Serdes.String(), Serdes.ByteArray()))
                .process(Windows::new, "windows");
        Properties settings = new Properties();
        settings.put("bootstrap.servers", arguments[0]);
        settings.put("application.id", arguments[1] + "-streams");
        settings.put("state.dir", "state");
        settings.put("commit.interval.ms", 5000);
        settings.put("statestore.cache.max.bytes", 128 << 20);
        settings.put("producer.batch.size", 256 << 10);
        settings.put("producer.compression.type", "lz4");
        new KafkaStreams(builder.build(), settings).start();
        while (true) {
            System.out.println(done);
            Thread.sleep(200);
        }
    }
}
